#pragma once

#include "quant/hessian.h"
#include "quant/statistics.h"

namespace ptec::inline quant {

// Of the calibration samples. It is enough to tell an agreement of 98% from one of 90%.
constexpr size_t most_measured = 100;

// The inputs of successive calls, read one at a time.
struct Samples {
  using Progress = std::function<void(std::string_view task, size_t done, size_t total)>;
  size_t count = 0;
  std::function<Tensors(size_t)> load;  // They have been checked against the graph's inputs.
  Progress progress = [](auto...) {};
  std::function<bool(size_t)> starts_afresh = [](size_t) { return false; };  // Whether it gets the initial state.
  size_t measured = most_measured;  // The cost is measured on no more than this many.
  std::function<std::string(size_t)> name = [](size_t k) { return fmt::format("sample {}", k + 1); };
};

// Those at these indices.
Samples subset(const Samples& samples, const Ints& indices);
// Whether a call depends on those before it.
bool has_state(const Graph& graph);

// Whether the node is a convolution, linear layer or table lookup with constant f32 weights; and those weights.
bool is_layer(const Node& node);
Value weight_of(const Node& layer);
// The convolutions and linear layers among those, in order. Calibration keeps the Channels of each one's input.
std::vector<const Node*> weighing_layers(const Graph& graph);
// Those of them whose input is `x`.
std::vector<const Node*> weighing_readers(Value x);
// The axis of a convolution's or linear layer's input that its weights run along.
int64_t input_axis(const Node& layer);

struct Wanted {
  bool histograms = false, hessians = false;
  // For a head that is given only the last position of each call: all of them stand for what it may be given.
  bool every_position = false;
  int64_t hessian_block = narrow_hessian_block;  // At most.
};

// Gathers the Channels of layers' inputs.
class ChannelRecorder {
 public:
  // With 0, it keeps no Hessians.
  explicit ChannelRecorder(int64_t hessian_block) : hessian_block_(hessian_block) {}

  // Layers that read one value are always listed together, and in the same order.
  void add(const std::vector<const Node*>& readers, const Tensor& input);
  std::map<const Node*, Channels> finish();

 private:
  int64_t hessian_block_;
  std::map<const Node*, Channels> channels_;
  std::map<const Node*, HessianSum> hessians_;
  std::map<const Node*, const Node*> siblings_;  // The layer that has each other one's Hessian.
};

// `watch`, if given, is shown the elements of each f32 value that has any.
Statistics calibrate(const Graph& graph, const Samples& samples, Wanted wanted,
                     const std::function<void(Value, std::span<const float>)>& watch = {});

// The graph's outputs for each of the first `count` samples.
// `observe` is as for an Executor.
std::vector<Tensors> run_samples(const Graph& graph, const Samples& samples, size_t count,
                                 const std::function<void(Value, const Tensor&)>& observe = {});
// A session whose sizes are those of `inputs`.
void bind(Session& session, const Graph& graph, const Tensors& inputs);

}  // namespace ptec::inline quant
