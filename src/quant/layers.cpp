#include "quant/layers.h"

#include <algorithm>
#include <cmath>

#include "ops/conv.h"
#include "ops/index.h"
#include "quant/calibrate.h"
#include "quant/hadamard.h"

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
  const int64_t inputs = channels_last ? sizes_.back() : sizes_[1];
  for (int64_t group = 0; group < groups_; ++group)
    for (int64_t k = 0; k < columns(); ++k)
      input_channels_.push_back(group * inputs + (channels_last ? k % inputs : k / (columns() / inputs)));
}

std::vector<float> WeightMatrix::by_column(std::span<const float> by_channel) const {
  std::vector<float> all(by_channel.empty() ? 0 : input_channels_.size());
  for (size_t k = 0; k < all.size(); ++k) all[k] = by_channel[input_channels_[k]];
  return all;
}

void WeightMatrix::each_batch(bool parallel, const std::function<void(int64_t, std::span<const float>)>& visit) const {
  // Enough for a product of them to run at full speed.
  constexpr int64_t fewest_rows = 48;
  weight_.each_rows(std::max(ceil_div(1 << 15, columns()), fewest_rows), parallel,
                    [&](int64_t first, const Tensor& batch) {
                      visit(first, {batch.data<float>(), static_cast<size_t>(batch.count())});
                    });
}

void WeightMatrix::each_row(bool parallel, const Visit& visit) const {
  const int64_t width = columns();
  each_batch(parallel, [&](int64_t first, std::span<const float> batch) {
    for (int64_t k = 0; k < std::ssize(batch) / width; ++k)
      visit(first + k, batch.subspan(k * width, width), group_start(first + k));
  });
}

bool lies_on_levels(const Node& layer, const Precision& precision, GroupScales group_scales) {
  // Ordinary weights lose a hundred times this share of their energy in 4 bits.
  constexpr double negligible = 1e-4;
  const WeightMatrix matrix(layer);
  double energy = 0, error = 0;
  matrix.each_batch(/*parallel=*/false, [&](int64_t first, std::span<const float> rows) {
    if (first > 0) return;
    const int64_t count = std::ssize(rows) / matrix.columns();
    const Constant sample(Tensor(DType::f32, {count, matrix.columns()}).assign(std::vector(rows.begin(), rows.end())));
    std::vector<float> restored(rows.size());
    RowQuantizer(sample, {.precision = precision, .group_scales = group_scales})
        .quantize(0, rows, std::vector<float>(count), restored.data());
    for (size_t k = 0; k < rows.size(); ++k) {
      energy += rows[k] * rows[k];
      error += (rows[k] - restored[k]) * (rows[k] - restored[k]);
    }
  });
  return error <= negligible * energy;
}

LayerWeights quantize_weights(const Node& layer, const WeightPlan& plan) {
  const WeightMatrix matrix(layer);
  const int64_t columns = matrix.columns();
  const bool has_bias = layer.inputs().size() == 3;
  std::vector<float> bias =
      has_bias ? layer.input(2).constant()->load().values<float>() : std::vector<float>(matrix.rows());
  const std::vector<float> column_factors = matrix.by_column(plan.scaling.input_divisors);
  const std::span<const float> row_divisors = plan.scaling.output_divisors;
  const bool rescaled = !column_factors.empty() || !row_divisors.empty() || plan.scaling.mixed_channels != 0;
  const auto rescale = [&](int64_t output, std::span<float> row) {
    if (!row_divisors.empty()) {
      const float factor = 1 / row_divisors[output];
      for (float& w : row) w *= factor;
      bias[output] *= factor;
    }
    if (!column_factors.empty())
      std::ranges::transform(row, std::span(column_factors).subspan(matrix.group_start(output)), row.begin(),
                             std::multiplies<>());
    if (plan.scaling.mixed_channels != 0) hadamard(row, plan.scaling.mixed_channels);
  };
  const float bias_share = least_share_of_bias(plan);
  RowQuantizer quantizer(*weight_of(layer).constant(), {.precision = plan.precision,
                                                        .group_scales = plan.group_scales,
                                                        .rounding = plan.rounding,
                                                        .rescaled = rescaled});
  matrix.each_batch(/*parallel=*/true, [&](int64_t first, std::span<const float> rows) {
    std::vector<float> scaled, restored;
    const int64_t count = std::ssize(rows) / columns;
    if (rescaled) {
      scaled.assign(rows.begin(), rows.end());
      for (int64_t k = 0; k < count; ++k) rescale(first + k, std::span(scaled).subspan(k * columns, columns));
      rows = scaled;
    }
    std::vector<float> reaches(count);
    for (int64_t k = 0; k < count; ++k) reaches[k] = bias[first + k] * bias_share;
    restored.resize(rows.size());
    quantizer.quantize(first, rows, reaches, plan.bias_shift ? restored.data() : nullptr);
    for (int64_t k = 0; k < count && plan.bias_shift; ++k)
      bias[first + k] += plan.bias_shift({.exact = rows.subspan(k * columns, columns),
                                          .dequantized = std::span(restored).subspan(k * columns, columns),
                                          .start = matrix.group_start(first + k)});
  });
  LayerWeights result{.weight = quantizer.finish()};
  if (has_bias || plan.bias_shift) result.bias = Constant(Tensor(DType::f32, {matrix.rows()}).assign(bias));
  return result;
}

}  // namespace ptec::inline quant
