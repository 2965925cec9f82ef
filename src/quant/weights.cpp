#include "quant/weights.h"

#include <algorithm>
#include <bit>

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
float choose_scale(std::span<const float> weights, float reach, Levels levels, bool as_bf16) {
  const float largest = std::max(largest_magnitude(weights), std::abs(reach));
  require(std::isfinite(largest), "its weights are not all finite");
  const auto storable = [&](float scale) { return as_bf16 ? bf16_to_float(float_to_bf16(scale)) : scale; };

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

template <class Integer>
void store(std::span<float> weights, float scale, Levels levels, Integer* __restrict integers) {
  const float inverse = 1 / scale;
  for (size_t k = 0; k < weights.size(); ++k) {
    const float level = levels.nearest(weights[k] * inverse);
    integers[k] = static_cast<Integer>(static_cast<int32_t>(level));
    weights[k] = level * scale;
  }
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

// Magnitudes are in the order of their bits, and a loop over integers is vectorized.
float largest_magnitude(std::span<const float> values) {
  int32_t largest = 0;
  for (const float x : values) largest = std::max(largest, std::bit_cast<int32_t>(x) & INT32_MAX);
  return std::bit_cast<float>(largest);
}

RowRounder::RowRounder(const Ints& sizes, const Precision& precision, GroupScales group_scales,
                       std::span<const float> products)
    : integers_(precision.weight_bits == 16 ? DType::i16 : DType::i8, sizes),
      group_(precision.group ? precision.group : product(sizes) / sizes[0]) {
  // Hexagon splits a 16-bit weight into two signed bytes, which leaves out the top 128 levels.
  const int64_t top = precision.weight_bits == 4   ? 7
                      : precision.weight_bits == 8 ? 127
                                                   : 32639,
                columns = product(sizes) / sizes[0];
  encoding_ = {top == 7 ? -8 : -top, top, sizes, std::vector<float>(product(sizes) / group_),
               std::vector<int32_t>(product(sizes) / group_)};
  encoding_.block[0] = 1;
  if (precision.group) encoding_.block.back() = group_, group_scales_ = group_scales;
  for (int64_t first = 0; first < columns && !products.empty(); first += block)
    shares_.push_back(error_shares(&products[first * block], std::min(block, columns - first)));
}

void RowRounder::round(int64_t index, std::span<float> row, float reach) {
  const Levels levels{static_cast<float>(encoding_.min), static_cast<float>(encoding_.max)};
  const int64_t columns = std::ssize(row);
  float unit = 0;
  for (int64_t first = 0; first < columns && group_scales_ == GroupScales::sixteenths; first += group_)
    unit = std::max(unit, choose_scale(row.subspan(first, group_), reach, levels, false) / 16);
  float* scales = &encoding_.scales[index * columns / group_];
  for (int64_t first = 0; first < columns; first += group_) {
    const std::span<float> group = row.subspan(first, group_);
    float scale = choose_scale(group, reach, levels, group_scales_ == GroupScales::bf16);
    if (unit > 0) scale = unit * std::clamp(std::ceil(scale / unit - 0.25F), 1.0F, 16.0F);
    scales[first / group_] = scale;
    const float inverse = 1 / scale;
    for (int64_t k = first; k < first + group_ && !shares_.empty(); ++k) {
      const float miss = row[k] - levels.nearest(row[k] * inverse) * scale;
      const int64_t start = k / block * block;
      const float* share = &shares_[k / block][k % block * block];
      for (int64_t j = k + 1; j < std::min(start + block, columns); ++j) row[j] -= miss * share[j - start];
    }
    if (integers_.dtype() == DType::i16)
      store(group, scale, levels, integers_.data<int16_t>() + index * columns + first);
    else
      store(group, scale, levels, integers_.data<int8_t>() + index * columns + first);
  }
}

}  // namespace ptec
