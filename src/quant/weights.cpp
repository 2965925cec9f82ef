#include "quant/weights.h"

#include <algorithm>

#include "base/threads.h"
#include "quant/statistics.h"

namespace ptec {
namespace {

constexpr int64_t block = Channels::block;
// Added to the products' diagonal, as a share of its mean, so that few samples cannot make them singular.
constexpr double damping = 0.05;

struct Levels {
  float min, max;
  float nearest(float x) const { return std::min(max, std::max(min, x)) + 0x1.8p23F - 0x1.8p23F; }
};

// At 8 bits the largest weight sets the scale. At 4, clipping a few can be worth it, so several scales are tried.
float choose_scale(std::span<const float> weights, float bias, Levels levels, DType stored) {
  // A backend may count the bias in steps of this scale times the input's, in 32 bits. Weights so much smaller
  // than their bias do not matter.
  float largest = std::abs(bias) * 0x1p-12F;
  for (const float w : weights) largest = std::max(largest, std::abs(w));
  const auto storable = [&](float scale) {
    return stored == DType::bf16 ? bf16_to_float(float_to_bf16(scale)) : scale;
  };

  if (largest < 1e-20F) return 0x1p-20F;
  float best = storable(largest / levels.max), least = INFINITY;
  for (int step = 0; step < 12 && levels.max < 127; ++step) {
    const float scale = storable(largest / (levels.max + 0.25F * static_cast<float>(step * step) / 4)),
                inverse = 1 / scale;
    float error = 0;
    for (const float w : weights) {
      const float miss = w - levels.nearest(w * inverse) * scale;
      error += miss * miss;
    }
    if (error < least) least = error, best = scale;
  }
  return best;
}

// For one block of `size` columns: how much of column i's error goes to each later column j, at [i * block + j].
// With H = U U^T and U upper triangular, that is row i of the inverse of U, over its diagonal element.
std::vector<float> error_shares(const float* products, int64_t size) {
  double trace = 0;
  for (int64_t i = 0; i < size; ++i) trace += products[i * block + i];
  std::vector<double> u(block * block);
  for (int64_t j = size; j-- > 0;)
    for (int64_t i = j + 1; i-- > 0;) {
      double rest = products[i * block + j] + (i == j ? damping * trace / static_cast<double>(size) + 1e-30 : 0);
      for (int64_t k = j + 1; k < size; ++k) rest -= u[i * block + k] * u[j * block + k];
      u[i * block + j] = i == j ? std::sqrt(rest) : rest / u[j * block + j];
    }
  std::vector<float> shares(block * block);
  std::vector<double> row(size);
  for (int64_t i = 0; i < size; ++i) {
    std::ranges::fill(row, 0);
    row[i] = u[i * block + i];
    for (int64_t j = i; j < size; ++j) {
      const double share = row[j] / u[j * block + j];
      for (int64_t k = j + 1; k < size; ++k) row[k] -= share * u[j * block + k];
      shares[i * block + j] = std::isfinite(share) ? static_cast<float>(share) : 0;
    }
  }
  return shares;
}

}  // namespace

Constant round_weight(const Tensor& weight, std::span<const float> bias, const Precision& precision, DType group_scales,
                      std::span<const float> products) {
  const int64_t rows = weight.size(0), columns = weight.count() / rows,
                group = precision.group ? precision.group : columns;
  const Levels levels = precision.weight_bits == 4 ? Levels{-8, 7} : Levels{-127, 127};
  Encoding encoding{static_cast<int64_t>(levels.min), static_cast<int64_t>(levels.max), weight.sizes()};
  encoding.block[0] = 1;
  if (precision.group) encoding.block[1] = group;
  encoding.scales.resize(rows * columns / group);
  encoding.zero_points.resize(encoding.scales.size());
  std::vector<std::vector<float>> shares;
  for (int64_t first = 0; first < columns && !products.empty(); first += block)
    shares.push_back(error_shares(&products[first * block], std::min(block, columns - first)));

  const Tensor integers(DType::i8, weight.sizes());
  parallel_for(rows, weight.count() > (1 << 16) ? available_cpus() : 1, [&](size_t r) {
    std::vector<float> row(weight.data<float>() + r * columns, weight.data<float>() + (r + 1) * columns);
    require(std::ranges::all_of(row, [](float w) { return std::isfinite(w); }), "its weights are not all finite");
    int8_t* rounded = integers.data<int8_t>() + r * columns;
    for (int64_t first = 0; first < columns; first += group) {
      const float scale = choose_scale(std::span(row).subspan(first, group), bias[r], levels,
                                       precision.group ? group_scales : DType::f32),
                  inverse = 1 / scale;
      encoding.scales[(r * columns + first) / group] = scale;
      if (shares.empty())
        std::transform(&row[first], &row[first] + group, rounded + first,
                       [&](float w) { return static_cast<int8_t>(levels.nearest(w * inverse)); });
      for (int64_t k = first; k < first + group && !shares.empty(); ++k) {
        const float level = levels.nearest(row[k] * inverse), miss = row[k] - level * scale;
        rounded[k] = static_cast<int8_t>(level);
        const int64_t start = k / block * block;
        const float* share = &shares[k / block][k % block * block];
        for (int64_t j = k + 1; j < std::min(start + block, columns); ++j) row[j] -= miss * share[j - start];
      }
    }
  });
  return dequantized(Constant(integers), std::move(encoding));
}

}  // namespace ptec
