#include "quant/gptq_rounding.h"

#include <algorithm>
#include <cmath>

#include "base/threads.h"
#include "kernels/kernels.h"

namespace ptec::inline quant {
namespace {

// Columns are done this many at a time, so that nearly all of the work is in products of matrices.
int64_t strip_width() { return kernels::round_up(32, kernels::chosen().panel_width); }

// Few rows show correlations that are only chance, and rounding for those harms new inputs. So each entry of the
// diagonal gets a share of itself and a share of their mean, which also keeps the matrix far from singular.
struct Damping {
  double of_own, of_mean;
};

// The second is the oracle approximating shrinkage of Chen and others, from the trace and the sum of the squares. That
// takes rows to be independent, which those of one text or picture are not, and the first makes up for it.
Damping damping_for(double rows, double size, double trace, double squares) {
  constexpr double most_shrinkage = 0.99, least_of_mean = 0.02;
  const double spread = std::max(squares - trace * trace / size, 0.0);
  const double shrinkage = std::min((squares + trace * trace) / ((rows + 1) * spread), most_shrinkage);
  return {.of_own = 0.7 * std::sqrt(size / rows), .of_mean = std::max(least_of_mean, shrinkage / (1 - shrinkage))};
}

void subtract_scaled(float* __restrict from, float factor, const float* __restrict numbers, int64_t count) {
  for (int64_t k = 0; k < count; ++k) from[k] -= factor * numbers[k];
}

// Factors a symmetric matrix as U D U^T, where U is upper triangular with ones on its diagonal. U, less that diagonal,
// takes the matrix's place, and D is returned. Only the upper triangle is read.
std::vector<float> factor_upper(std::vector<float>& matrix, int64_t size, float least_pivot) {
  const kernels::Set& set = kernels::chosen();
  const int64_t strip = strip_width();
  std::vector<float> pivots(size), weighted(strip * size), packed(set.packed_size(size, strip)), column(strip);
  for (int64_t first = (size - 1) / strip * strip; first >= 0; first -= strip) {
    const int64_t end = std::min(first + strip, size), width = end - first, later = size - end;
    if (later > 0) {
      for (int64_t j = 0; j < width; ++j)
        for (int64_t k = 0; k < later; ++k)
          weighted[j * later + k] = -matrix[(first + j) * size + end + k] * pivots[end + k];
      set.pack(weighted.data(), later, /*transposed=*/true, later, width, packed.data());
      const kernels::Gemm update{.m = end,
                                 .n = width,
                                 .k = later,
                                 .a = &matrix[end],
                                 .a_stride = size,
                                 .c = &matrix[first],
                                 .c_stride = size,
                                 .epilogue = {.addend = &matrix[first]}};
      set.multiply_packed(update, packed.data(), later, 0, 0);
    }
    for (int64_t j = end - 1; j >= first; --j) {
      pivots[j] = std::max(matrix[j * size + j], least_pivot);
      for (int64_t k = first; k < j; ++k) column[k - first] = matrix[k * size + j];
      for (int64_t i = 0; i < j; ++i) {
        const float share = matrix[i * size + j] /= pivots[j];
        subtract_scaled(&matrix[i * size + first], share, column.data(), j - first);
      }
    }
  }
  for (int64_t i = 0; i < size; ++i) std::fill_n(&matrix[i * size], i + 1, 0.0F);
  return pivots;
}

}  // namespace

GptqRounding::GptqRounding(std::span<const float> hessian, int64_t channels, uint64_t rows) : importance_(channels, 1) {
  const int64_t stride = std::ssize(hessian) / channels;
  for (int64_t first = 0; first < channels; first += stride)
    blocks_.push_back({.order = range(first, std::min(first + stride, channels))});
  parallel_for(blocks_.size(), available_cpus(), [&](size_t k) { factor(hessian, stride, rows, blocks_[k]); });
}

// U holds the shares of each column's whole error, and D what is left of it. That gives the same levels as the paper's
// Cholesky form, and needs no inverse. A block that shows nothing is left with no shares.
void GptqRounding::factor(std::span<const float> hessian, int64_t stride, uint64_t rows, Block& block) {
  Ints& order = block.order;
  const int64_t first = order.front(), size = std::ssize(order), strip = strip_width();
  const auto entry = [&](int64_t a, int64_t b) { return hessian[a * stride + b - first]; };
  double trace = 0, squares = 0;
  for (const int64_t k : order) trace += entry(k, k);
  for (const double x : hessian.subspan(first * stride, size * stride)) squares += x * x;
  if (!(trace > 0) || !std::isfinite(squares)) return;
  const Damping damping = damping_for(static_cast<double>(rows), static_cast<double>(size), trace, squares);
  const double unit = static_cast<double>(size) / trace;
  std::ranges::stable_sort(order, std::greater<>(), [&](int64_t k) { return entry(k, k); });
  std::vector<float> matrix(size * size);
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = i; j < size; ++j) matrix[i * size + j] = static_cast<float>(entry(order[i], order[j]) * unit);
    matrix[i * size + i] = static_cast<float>(matrix[i * size + i] * (1 + damping.of_own) + damping.of_mean);
  }
  const std::vector<float> pivots = factor_upper(matrix, size, static_cast<float>(damping.of_mean));
  if (!std::ranges::all_of(matrix, [](float share) { return std::isfinite(share); })) return;
  block.near_shares.resize(size * strip);
  for (int64_t i = 0; i < size; ++i) {
    importance_[order[i]] = pivots[i];
    const int64_t start = i / strip * strip;
    std::copy_n(&matrix[i * size + start], std::min(strip, size - start), &block.near_shares[i * strip]);
  }
  block.shares.resize(kernels::chosen().packed_size(size, size));
  kernels::chosen().pack(matrix.data(), size, /*transposed=*/false, size, size, block.shares.data());
}

void GptqRounding::adjust(std::span<float> rows, std::span<const float> scales, int64_t group, Levels levels) const {
  const int64_t columns = std::ssize(importance_), count = std::ssize(rows) / columns, groups = columns / group;
  const int64_t strip = strip_width();
  for (const auto& [order, shares, near_shares] : blocks_) {
    if (shares.empty()) continue;
    const int64_t size = std::ssize(order);
    // By row. An error is the exact weight less the quantized one.
    std::vector<float> errors(count * size), corrections(count * strip);
    for (int64_t first = 0; first < size; first += strip) {
      const int64_t width = std::min(strip, size - first);
      const kernels::Gemm of_earlier{.m = count,
                                     .n = width,
                                     .k = first,
                                     .a = errors.data(),
                                     .a_stride = size,
                                     .c = corrections.data(),
                                     .c_stride = strip};
      if (first > 0) kernels::chosen().multiply_packed(of_earlier, shares.data(), size, 0, first);
      for (int64_t k = first; k < first + width; ++k) {
        const int64_t column = order[k], its_group = column / group, done = (k - first) / 4 * 4;
        for (int64_t row = 0; row < count; ++row) {
          float& weight = rows[row * columns + column];
          const float scale = scales[row * groups + its_group], exact = weight;
          weight += corrections[row * strip + k - first];
          const float error = errors[row * size + k] = exact - levels.nearest(weight * (1 / scale)) * scale;
          subtract_scaled(&corrections[row * strip + done], -error, &near_shares[k * strip + done], strip - done);
        }
      }
    }
  }
}

}  // namespace ptec::inline quant
