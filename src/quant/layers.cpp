#include "quant/layers.h"

#include <algorithm>

#include "ops/conv.h"
#include "quant/calibrate.h"
#include "quant/weights.h"

namespace ptec {
namespace {

// The most by which a channel is amplified. A channel that was quiet during calibration may not be later, and a
// calibrated range would then clip it: past 1.5, ResNets lose more on new images than they gain.
constexpr float widest_dynamic = 16, widest_calibrated = 1.5;

// Calls visit(output channel, input channel, first element, count) for each run of a weight's taps.
template <class Visit>
void each_run(const Node& layer, const Tensor& weight, Visit visit) {
  const Conv* conv = layer.as<Conv>();
  ensure(!conv || !conv->window.channels_last, "layers are quantized before their layout is chosen");
  const int64_t outputs = weight.size(0), inputs = weight.size(1), taps = weight.count() / outputs / inputs;
  const int64_t outputs_per_group = outputs / (conv ? conv->groups : 1);
  for (int64_t o = 0; o < outputs; ++o)
    for (int64_t i = 0, first = o / outputs_per_group * inputs; i < inputs; ++i)
      visit(o, first + i, (o * inputs + i) * taps, taps);
}

}  // namespace

std::vector<float> channel_divisors(const std::vector<const Node*>& layers, const Channels& input) {
  std::vector<float> reach(input.high.size()), pull(reach.size());
  for (size_t c = 0; c < reach.size(); ++c) reach[c] = std::max(input.high[c], -input.low[c]);
  for (const Node* layer : layers) {
    const Tensor weight = weight_of(*layer).constant()->load();
    const float* w = weight.data<float>();
    // Each row gets a scale of its own, so only a weight's size within its row matters.
    std::vector<float> row_reach(weight.size(0), 1e-30F);
    each_run(*layer, weight, [&](int64_t o, int64_t, int64_t first, int64_t taps) {
      for (int64_t k = first; k < first + taps; ++k) row_reach[o] = std::max(row_reach[o], std::abs(w[k]));
    });
    each_run(*layer, weight, [&](int64_t o, int64_t c, int64_t first, int64_t taps) {
      for (int64_t k = first; k < first + taps; ++k) pull[c] = std::max(pull[c], std::abs(w[k]) / row_reach[o]);
    });
  }
  const float widest = std::ranges::max(reach);
  if (!(widest > 0) || std::isinf(widest)) return {};
  std::vector<float> divisors(reach.size());
  const bool calibrated = layers[0]->as<Conv>();
  for (size_t c = 0; c < reach.size(); ++c)
    divisors[c] = std::clamp(std::sqrt(reach[c] / widest / std::max(pull[c], 1e-2F)),
                             1 / (calibrated ? widest_calibrated : widest_dynamic), calibrated ? 1 : widest_dynamic);
  return divisors;
}

LayerWeights prepare_layer(const Node& layer, const LayerRequest& request, const Techniques& techniques,
                           DType group_scales) {
  const auto& [precision, input, input_divisors, output_divisors] = request;
  const bool has_bias = layer.inputs().size() == 3;
  Tensor weight = weight_of(layer).constant()->load();
  std::vector<float> bias =
      has_bias ? layer.input(2).constant()->load().values<float>() : std::vector<float>(weight.size(0));
  const auto divisor = [](std::span<const float> divisors, int64_t k) { return divisors.empty() ? 1 : divisors[k]; };
  if (!input_divisors.empty() || !output_divisors.empty()) {
    weight = weight.clone();
    each_run(layer, weight, [&](int64_t o, int64_t c, int64_t first, int64_t taps) {
      const float factor = divisor(input_divisors, c) / divisor(output_divisors, o);
      for (int64_t k = first; k < first + taps; ++k) weight.data<float>()[k] *= factor;
    });
    for (size_t o = 0; o < output_divisors.size(); ++o) bias[o] /= output_divisors[o];
  }
  const bool compensates = input && techniques.error_compensation && precision.weight_bits == 4;
  LayerWeights result{
      round_weight(weight, bias, precision, group_scales, compensates ? input->products : std::span<const float>())};
  // A transposed convolution's taps do not all reach every output, so no one bias would do.
  const bool corrects =
      input && input->count > 0 && techniques.bias_correction && !(layer.as<Conv>() && layer.as<Conv>()->transposed);
  if (corrects) {
    const Tensor rounded = result.weight.load();
    std::vector<float> means(input->sums.size());
    for (size_t c = 0; c < means.size(); ++c)
      means[c] = static_cast<float>(input->sums[c] / static_cast<double>(input->count)) / divisor(input_divisors, c);
    each_run(layer, weight, [&](int64_t o, int64_t c, int64_t first, int64_t taps) {
      for (int64_t k = first; k < first + taps && std::isfinite(means[c]); ++k)
        bias[o] += (weight.data<float>()[k] - rounded.data<float>()[k]) * means[c];
    });
  }
  if (has_bias || corrects) result.bias = Constant(Tensor(DType::f32, {weight.size(0)}).assign(bias));
  weight.bytes().release();
  return result;
}

}  // namespace ptec
