#include "quant/layers.h"

#include <algorithm>
#include <numeric>

#include "ops/conv.h"
#include "ops/index.h"
#include "quant/calibrate.h"
#include "quant/scales.h"
#include "quant/weights.h"

namespace ptec {
namespace {

// The most by which a channel is amplified. A channel that was quiet during calibration may not be later, and a
// calibrated range would then clip it: past 1.5, ResNets lose more on new images than they gain.
constexpr float widest_dynamic = 16, widest_calibrated = 1.5;

// A layer's weights as a matrix with a row for each output.
class Rows {
 public:
  explicit Rows(const Node& layer) : weight_(*weight_of(layer).constant()), sizes_(fixed(weight_.type().shape)) {
    const Conv* conv = layer.as<Conv>();
    const bool channels_last = conv && conv->window.channels_last;
    const int64_t inputs = channels_last ? sizes_.back() : sizes_[1], columns = product(sizes_) / sizes_[0];
    groups_ = conv ? conv->groups : 1;
    for (int64_t group = 0; group < groups_ && !layer.as<Take>(); ++group)
      for (int64_t k = 0; k < columns; ++k)
        channels.push_back(group * inputs + (channels_last ? k % inputs : k / (columns / inputs)));
  }
  const Ints& sizes() const { return sizes_; }

  // A number for each input channel, spread out as `channels` is.
  std::vector<float> spread(std::span<const float> numbers) const {
    std::vector<float> all(numbers.empty() ? 0 : channels.size());
    for (size_t k = 0; k < all.size(); ++k) all[k] = numbers[channels[k]];
    return all;
  }

  // Calls visit(output, its weights, where its group starts in `channels`) for each row, on several threads if asked.
  void each(bool parallel, const std::function<void(int64_t, std::span<const float>, int64_t)>& visit) const {
    const int64_t columns = product(sizes_) / sizes_[0];
    weight_.each_rows(ceil_div(1 << 15, columns), parallel, [&](int64_t first, const Tensor& rows) {
      for (int64_t output = first; output < first + rows.size(0); ++output)
        visit(output, {rows.data<float>() + (output - first) * columns, static_cast<size_t>(columns)},
              output / (sizes_[0] / groups_) * columns);
    });
  }

  Ints channels;  // For each group of outputs, the input channel that each column meets.

 private:
  Constant weight_;
  Ints sizes_;
  int64_t groups_;
};

// The sum of (a[k] - b[k]) * c[k], in lanes so that it is vectorized.
float weighted_difference(std::span<const float> a, const float* b, const float* c) {
  constexpr size_t lanes = 8;
  float sums[lanes] = {};
  size_t k = 0;
  for (; k + lanes <= a.size(); k += lanes)
    for (size_t lane = 0; lane < lanes; ++lane) sums[lane] += (a[k + lane] - b[k + lane]) * c[k + lane];
  for (; k < a.size(); ++k) sums[0] += (a[k] - b[k]) * c[k];
  return std::accumulate(sums, sums + lanes, 0.0F);
}

// Whether one bias can make up for the rounding at every output. A transposed convolution's taps do not all reach each,
// and a window that lies in the padding has no error to make up for.
bool has_even_coverage(const Node& layer) {
  const auto* conv = layer.as<Conv>();
  if (!conv) return true;
  const Window& w = conv->window;
  return !conv->transposed && std::ranges::all_of(range(0, w.rank()), [&](int64_t k) {
    return std::max(w.before[k], w.after[k]) < w.span(k, layer.input(1).size(w.spatial_axis(k))).value();
  });
}

}  // namespace

std::vector<float> channel_divisors(const std::vector<const Node*>& layers, const Channels& input) {
  std::vector<float> reach(input.high.size()), pull(reach.size());
  for (size_t c = 0; c < reach.size(); ++c) reach[c] = std::max(input.high[c], -input.low[c]);
  for (const Node* layer : layers) {
    const Rows rows(*layer);
    std::vector<float> pulls(rows.channels.size());
    rows.each(false, [&](int64_t, std::span<const float> row, int64_t start) {
      // Each row gets a scale of its own, so only a weight's size within its row matters.
      const float inverse = 1 / std::max(largest_magnitude(row), 1e-30F);
      std::ranges::transform(row, std::span(pulls).subspan(start), &pulls[start],
                             [=](float w, float most) { return std::max(most, std::abs(w) * inverse); });
    });
    for (size_t k = 0; k < pulls.size(); ++k) pull[rows.channels[k]] = std::max(pull[rows.channels[k]], pulls[k]);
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
                           GroupScales group_scales) {
  const Rows rows(layer);
  const Channels* input = request.input;
  const bool has_bias = layer.inputs().size() == 3;
  std::vector<float> bias = has_bias ? layer.input(2).constant()->load().values<float>()
                                     : std::vector<float>(rows.sizes()[0]),
                     means;
  const bool corrects = input && input->count > 0 && techniques.bias_correction && has_even_coverage(layer);
  for (size_t c = 0; corrects && c < input->sums.size(); ++c) {
    const auto mean = static_cast<float>(input->sums[c] / static_cast<double>(input->count));
    means.push_back(std::isfinite(mean) ? mean / (request.input_divisors.empty() ? 1 : request.input_divisors[c]) : 0);
  }
  means = rows.spread(means);
  const std::vector<float> factors = rows.spread(request.input_divisors);
  // A backend counts the bias in steps of the weights' scale times the input's, in 32 bits, which sets a least scale.
  // Where the input's is not known, weights so much smaller than their bias do not matter.
  const float step = std::exp2(std::floor(std::log2(request.input_step)));
  const float bias_weight = std::max(0x1p-12F, step > 0 ? std::ldexp(1 / step, request.precision.weight_bits - 31) : 0);
  RowRounder::Options options{request.precision, group_scales, request.feedback};
  options.altered = !factors.empty() || !request.output_divisors.empty();
  RowRounder rounder(*weight_of(layer).constant(), options);
  rows.each(true, [&](int64_t output, std::span<const float> row, int64_t start) {
    thread_local std::vector<float> scaled, rounded;
    if (options.altered) {
      const float factor = request.output_divisors.empty() ? 1 : 1 / request.output_divisors[output];
      scaled.resize(row.size());
      std::ranges::transform(row, scaled.begin(), [=](float w) { return w * factor; });
      if (!factors.empty())
        std::ranges::transform(scaled, std::span(factors).subspan(start), scaled.begin(), std::multiplies<>());
      bias[output] *= factor;
      row = scaled;
    }
    rounded.resize(row.size());
    rounder.round(output, row, bias[output] * bias_weight, corrects ? rounded.data() : nullptr);
    if (corrects) bias[output] += weighted_difference(row, rounded.data(), &means[start]);
  });
  LayerWeights result{rounder.finish()};
  if (has_bias || corrects) result.bias = Constant(Tensor(DType::f32, {rows.sizes()[0]}).assign(bias));
  return result;
}

}  // namespace ptec
