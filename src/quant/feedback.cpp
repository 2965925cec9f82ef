#include "quant/feedback.h"

#include <cmath>
#include <numeric>

#include "quant/statistics.h"

namespace ptec {
namespace {

constexpr int64_t block = Channels::block;
// Added to the products' diagonal, as a share of its mean, so that few samples cannot make them singular.
constexpr double damping = 0.05;

template <class T>
void subtract(T* __restrict from, T factor, const T* __restrict numbers, int64_t count) {
  for (int64_t k = 0; k < count; ++k) from[k] -= factor * numbers[k];
}

}  // namespace

ErrorFeedback::ErrorFeedback(std::span<const float> products)
    : order_(products.size() / block), shares_(products.size()), importance_(order_.size(), 1) {
  std::iota(order_.begin(), order_.end(), 0);
  for (int64_t first = 0; first < std::ssize(order_); first += block)
    add_block(&products[first * block], first, std::min(block, std::ssize(order_) - first));
}

// With the products as U D U^T, and U upper triangular with ones on its diagonal, U holds the shares of each column's
// whole error, and D what is left of it. That gives the same levels as GPTQ, and needs no inverse.
void ErrorFeedback::add_block(const float* products, int64_t first, int64_t size) {
  const auto product = [&](int64_t a, int64_t b) -> double { return products[(a - first) * block + b - first]; };
  const std::span order = std::span(order_).subspan(first, size);
  double mean = 0;
  for (const int64_t k : order) mean += product(k, k) / static_cast<double>(size);
  if (!(mean > 0) || std::isinf(mean)) return;
  std::ranges::stable_sort(order, std::greater<>(), [&](int64_t k) { return product(k, k); });
  std::vector<double> rest(size * size);  // The lower triangle.
  for (int64_t i = 0; i < size; ++i)
    for (int64_t j = 0; j <= i; ++j) rest[i * size + j] = product(order[i], order[j]) / mean + (i == j ? damping : 0);
  for (int64_t j = size; j-- > 0;) {
    const double* column = &rest[j * size];
    importance_[order[j]] = static_cast<float>(std::max(column[j], damping));
    for (int64_t i = 0; i < j; ++i) {
      const double share = column[i] / std::max(column[j], damping);
      subtract(&rest[i * size], share, column, i + 1);
      shares_[(first + i) * block + j] = std::isfinite(share) ? static_cast<float>(share) : 0;
    }
  }
}

void ErrorFeedback::steer(std::span<float> row, std::span<const float> scales, int64_t group, Levels levels) const {
  for (int64_t first = 0; first < std::ssize(row); first += block) {
    const int64_t size = std::min(block, std::ssize(row) - first);
    float owed[block] = {};
    for (int64_t k = 0; k < size; ++k) {
      const int64_t column = order_[first + k];
      const float scale = scales[static_cast<uint32_t>(column) / static_cast<uint32_t>(group)], exact = row[column];
      row[column] += owed[k];
      // The shares up to k are zeros. Starting on a whole vector lets each load find the last store to its place.
      const int64_t start = k / 16 * 16;
      subtract(owed + start, levels.nearest(row[column] * (1 / scale)) * scale - exact,
               &shares_[(first + k) * block + start], (size + 15) / 16 * 16 - start);
    }
  }
}

}  // namespace ptec
