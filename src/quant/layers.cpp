#include "quant/layers.h"

#include <algorithm>
#include <cmath>

#include "ops/conv.h"
#include "ops/index.h"
#include "quant/calibrate.h"

namespace ptec::inline quant {
namespace {

// The share of its bias that a row's levels must reach. A backend counts the bias in steps of the weights' scale times
// the input's, in 32 bits, which sets a least scale. Where the input's is not known, weights so much smaller than their
// bias do not matter.
float least_share_of_bias(const WeightPlan& plan) {
  const float step = std::exp2(std::floor(std::log2(plan.input_scale)));
  return std::max(0x1p-12F, step > 0 ? std::ldexp(1 / step, plan.precision.weight_bits - 31) : 0);
}

}  // namespace

bool shares_weight(const Node& layer) { return weight_of(layer).uses().size() > 1; }

WeightMatrix::WeightMatrix(const Node& layer)
    : weight_(*weight_of(layer).constant()), sizes_(fixed(weight_.type().shape)) {
  const Conv* conv = layer.as<Conv>();
  groups_ = conv ? conv->groups : 1;
  if (layer.as<Take>()) return;
  const bool channels_last = conv && conv->window.channels_last;
  const int64_t inputs = channels_last ? sizes_.back() : sizes_[1], columns = product(sizes_) / rows();
  for (int64_t group = 0; group < groups_; ++group)
    for (int64_t k = 0; k < columns; ++k)
      input_channels_.push_back(group * inputs + (channels_last ? k % inputs : k / (columns / inputs)));
}

std::vector<float> WeightMatrix::by_column(std::span<const float> by_channel) const {
  std::vector<float> all(by_channel.empty() ? 0 : input_channels_.size());
  for (size_t k = 0; k < all.size(); ++k) all[k] = by_channel[input_channels_[k]];
  return all;
}

void WeightMatrix::each_row(bool parallel, const Visit& visit) const {
  const int64_t columns = product(sizes_) / rows(), rows_per_group = rows() / groups_;
  weight_.each_rows(ceil_div(1 << 15, columns), parallel, [&](int64_t first, const Tensor& batch) {
    for (int64_t output = first; output < first + batch.size(0); ++output) {
      const std::span<const float> row(batch.data<float>() + (output - first) * columns, columns);
      visit(output, row, output / rows_per_group * columns);
    }
  });
}

LayerWeights quantize_weights(const Node& layer, const WeightPlan& plan) {
  const WeightMatrix matrix(layer);
  const bool has_bias = layer.inputs().size() == 3;
  std::vector<float> bias =
      has_bias ? layer.input(2).constant()->load().values<float>() : std::vector<float>(matrix.rows());
  const std::vector<float> column_factors = matrix.by_column(plan.scaling.input_divisors);
  const std::span<const float> row_divisors = plan.scaling.output_divisors;
  const bool rescaled = !column_factors.empty() || !row_divisors.empty();
  const float bias_share = least_share_of_bias(plan);
  RowQuantizer quantizer(*weight_of(layer).constant(), {.precision = plan.precision,
                                                        .group_scales = plan.group_scales,
                                                        .rounding = plan.rounding,
                                                        .rescaled = rescaled});
  matrix.each_row(/*parallel=*/true, [&](int64_t output, std::span<const float> row, int64_t start) {
    thread_local std::vector<float> scaled, restored;
    if (rescaled) {
      const float factor = row_divisors.empty() ? 1 : 1 / row_divisors[output];
      scaled.resize(row.size());
      std::ranges::transform(row, scaled.begin(), [=](float w) { return w * factor; });
      if (!column_factors.empty())
        std::ranges::transform(scaled, std::span(column_factors).subspan(start), scaled.begin(), std::multiplies<>());
      bias[output] *= factor;
      row = scaled;
    }
    restored.resize(row.size());
    quantizer.quantize(output, row, bias[output] * bias_share, plan.bias_shift ? restored.data() : nullptr);
    if (plan.bias_shift) bias[output] += plan.bias_shift({.exact = row, .dequantized = restored, .start = start});
  });
  LayerWeights result{.weight = quantizer.finish()};
  if (has_bias || plan.bias_shift) result.bias = Constant(Tensor(DType::f32, {matrix.rows()}).assign(bias));
  return result;
}

}  // namespace ptec::inline quant
