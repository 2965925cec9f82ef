// SmoothQuant: moves part of the outlier channels of a linear layer's input into its weights.
#include "ops/matmul.h"
#include "quant/techniques/channel_balancer.h"

namespace ptec::inline quant {
namespace {

class Smoothing : public Technique {
 public:
  explicit Smoothing(const LayerInputs& inputs) : inputs_(inputs), balancer_(inputs, 1 / most_gain, most_gain) {}

  void rescale(const LayerToQuantize& layer, ChannelScaling& scaling) override {
    if (layer.precision.activations != Precision::dynamic || layer.precision.weight_bits != 8) return;
    if (!layer.node.as<Linear>() || !inputs_.of_unshared(layer.node)) return;
    scaling.input_divisors = balancer_.divisors(layer.node.input());
    scaling.divides_at_run_time = !scaling.input_divisors.empty();
  }

 private:
  // The most by which a channel is amplified or attenuated. A dynamic range clips nothing, so it can be large.
  static constexpr float most_gain = 16;

  const LayerInputs& inputs_;
  ChannelBalancer balancer_;
};

}  // namespace

const TechniqueInfo techniques::smoothing{
    .name = "smoothing", .changes_weights = true, .make = make_technique<Smoothing>};

}  // namespace ptec::inline quant
