// SmoothQuant: moves part of the outlier channels of a linear layer's input into its weights.
#include "ops/matmul.h"
#include "quant/techniques/channel_balancer.h"

namespace ptec::inline quant {
namespace {

class Smoothing : public Technique {
 public:
  explicit Smoothing(const LayerInputs& inputs)
      : inputs_(inputs),
        by_peak_(inputs, 1 / most_gain, most_gain),
        by_energy_(inputs, 1 / most_gain, most_gain, ChannelBalancer::energy) {}

  void rescale(const LayerToQuantize& layer, ChannelScaling& scaling) override {
    const Channels* input = layer.node.as<Linear>() ? inputs_.of_unshared(layer.node) : nullptr;
    if (!input || layer.precision.activations == Precision::calibrated) return;
    if (inputs_.language_head() && !input->hessian.empty())
      scaling.input_divisors = by_energy_.divisors(layer.node.input());
    else if (layer.precision.activations == Precision::dynamic && layer.precision.weight_bits == 8)
      scaling.input_divisors = by_peak_.divisors(layer.node.input());
    scaling.divides_at_run_time = !scaling.input_divisors.empty();
  }

 private:
  // The most by which a channel is amplified or attenuated. A dynamic range clips nothing, so it can be large.
  static constexpr float most_gain = 16;

  const LayerInputs& inputs_;
  ChannelBalancer by_peak_;
  ChannelBalancer by_energy_;  // A language model's peaks are those of a few odd tokens, which have their own ranges.
};

}  // namespace

const TechniqueInfo techniques::smoothing{
    .name = "smoothing", .changes_weights = true, .make = make_technique<Smoothing>};

}  // namespace ptec::inline quant
