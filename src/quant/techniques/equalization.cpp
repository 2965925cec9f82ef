// Cross-layer equalization: evens out the channels between two calibrated convolutions. The first one's weights are
// divided by what the second one's are multiplied by, so it costs nothing at run time.
#include <cmath>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "quant/techniques/channel_balancer.h"

namespace ptec::inline quant {
namespace {

class Equalization : public Technique {
 public:
  explicit Equalization(const LayerInputs& inputs) : inputs_(inputs), balancer_(inputs, 1 / most_gain, 1) {}

  void rescale(const LayerToQuantize& layer, ChannelScaling& scaling) override {
    const Node* clamp = sole_clamp(layer.node.output());
    const Value x = layer.node.input(), y = clamp ? clamp->output() : layer.node.output();
    if (is_equalized(x, layer.assignment)) scaling.input_divisors = balancer_.divisors(x);
    if (is_equalized(y, layer.assignment)) scaling.output_divisors = balancer_.divisors(y);
  }

  // The calibrated histogram is of the channels before they were divided, but their extremes are known.
  std::optional<Histogram> rescaled_histogram(Value x, const Assignment& assignment) override {
    if (!is_equalized(x, assignment)) return std::nullopt;
    const Channels& channels = *inputs_.of_unshared(*x.uses()[0].node);
    const std::vector<float>& divisors = balancer_.divisors(x);
    Range all;
    for (size_t c = 0; c < channels.low.size(); ++c)
      all = all | Range{channels.low[c] / divisors[c], channels.high[c] / divisors[c]};
    return Histogram{.extremes = all};
  }

 private:
  // The most by which a channel is amplified. A channel that was quiet during calibration may not be later, and a
  // calibrated range would then clip it: past 1.5, ResNets lose more on new images than they gain.
  static constexpr float most_gain = 1.5;

  bool is_equalized(Value x, const Assignment& assignment) {
    const auto is_calibrated_conv = [&](const Node& node) {
      const auto found = assignment.layers.find(node.id());
      return node.as<Conv>() && found != assignment.layers.end() &&
             found->second.activations == Precision::calibrated && found->second.activation_bits == 8;
    };
    // A positive factor passes through a ReLU, but not through an upper limit.
    const Clamp* clamp = x.from<Clamp>();
    const bool after_relu = clamp && clamp->min == 0 && clamp->max == INFINITY && sole_clamp(x.producer().input());
    const Node& producer = after_relu ? x.producer().input().producer() : x.producer();
    return x.uses().size() == 1 && is_calibrated_conv(*x.uses()[0].node) && is_calibrated_conv(producer) &&
           !shares_weight(producer) && !balancer_.divisors(x).empty();
  }

  const LayerInputs& inputs_;
  ChannelBalancer balancer_;
};

}  // namespace

const TechniqueInfo techniques::equalization{
    .name = "equalization", .changes_weights = true, .make = make_technique<Equalization>};

}  // namespace ptec::inline quant
