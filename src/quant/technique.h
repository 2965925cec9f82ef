// A technique lowers the error of quantizing a layer. Each has a file in techniques/, and a line in its list.inc.
#pragma once

#include "quant/activations.h"
#include "quant/layers.h"

namespace ptec::inline quant {

// What calibration recorded of the inputs of a graph's layers.
class LayerInputs {
 public:
  LayerInputs(const Graph& graph, const Statistics& statistics, bool is_language_model);

  // The layer that gives a language model's logits. Null for any other model.
  const Node* language_head() const { return language_head_; }
  // Null if nothing was recorded.
  const Channels* of(const Node& layer) const;
  // Null too if the layer shares its weight. That is quantized once, so nothing about one use may change it.
  const Channels* of_unshared(const Node& layer) const { return shares_weight(layer) ? nullptr : of(layer); }

 private:
  const Statistics& statistics_;
  std::vector<uint32_t> places_;
  const Node* language_head_;
};

// A layer of the float graph that is about to be quantized.
struct LayerToQuantize {
  const Node& node;
  Precision precision;
  const Assignment& assignment;  // Of all the layers. It is empty if this one is measured alone.
};

// An instance serves one graph, for any number of assignments, and owns whatever it points its results at.
class Technique {
 public:
  virtual ~Technique() = default;

  // First, each technique may move a factor for each channel between the layer's activations and its weights, or
  // rotate both.
  virtual void rescale(const LayerToQuantize&, ChannelScaling&) {}
  // Then each may say how the weights are quantized. They are kept, so this is called once for each weight, precision
  // and kind of scaling.
  virtual void plan_weights(const LayerToQuantize&, WeightPlan&) {}
  // If the technique rescales the activation: the histogram that replaces the calibrated one.
  virtual std::optional<Histogram> rescaled_histogram(Value, const Assignment&) { return std::nullopt; }
};

struct TechniqueInfo {
  std::string_view name;  // For --without.
  // Whether the quantized weights then depend on the calibration, so that methods calibrated apart cannot share them.
  bool changes_weights = false;
  // Whether it cancels the errors of the very samples that it is given, which flatters a figure from those.
  bool fits_samples = false;
  // Whether calibration must record Channels::hessian for layers of this precision.
  bool (*needs_hessian)(const Precision&) = [](const Precision&) { return false; };
  std::unique_ptr<Technique> (*make)(const LayerInputs&) = nullptr;
};

template <class T>
std::unique_ptr<Technique> make_technique(const LayerInputs& inputs) {
  return std::make_unique<T>(inputs);
}

namespace techniques {
#define PTEC_TECHNIQUE(name) extern const TechniqueInfo name;
#include "quant/techniques/list.inc"
#undef PTEC_TECHNIQUE
}  // namespace techniques

// In the order in which they are applied.
std::span<const TechniqueInfo* const> all_techniques();

}  // namespace ptec::inline quant
