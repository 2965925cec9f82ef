#include "quant/hessian.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/threads.h"
#include "kernels/kernels.h"
#include "ops/matmul.h"
#include "quant/calibrate.h"

namespace ptec::inline quant {
namespace {

constexpr int64_t rows_added_at_once = 256;
// Of a row's energy, over that of the median row.
constexpr float most_energy = 4;

// A whole number of the runs of channels that a rotation mixes.
int64_t block_for(int64_t channels, int64_t widest) {
  return std::clamp(kernels::round_up(channels, 64), narrow_hessian_block, widest);
}

}  // namespace

int64_t widest_hessian_block(const Graph& graph) {
  constexpr int64_t most_numbers = 1 << 28, widest = 2048;
  const auto numbers_with = [layers = weighing_layers(graph)](int64_t block) {
    int64_t numbers = 0;
    for (const Node* layer : layers)
      if (const int64_t channels = weight_of(*layer).size(1).value(); layer->as<Linear>())
        numbers += channels * block_for(channels, block);
    return numbers;
  };
  int64_t block = widest;
  while (block > narrow_hessian_block && numbers_with(block) > most_numbers) block -= narrow_hessian_block;
  return block;
}

HessianSum::HessianSum(int64_t channels, int64_t widest_block)
    : channels_(channels), block_(block_for(channels, widest_block)), sum_(channels * block_) {}

void HessianSum::add(std::span<const float> rows) {
  const size_t full = rows_added_at_once * channels_;
  pending_.reserve(full);
  while (!rows.empty()) {
    const std::span taken = rows.first(std::min(rows.size(), full - pending_.size()));
    pending_.insert(pending_.end(), taken.begin(), taken.end());
    rows = rows.subspan(taken.size());
    if (pending_.size() == full) add_pending();
  }
}

void HessianSum::limit_pending_rows() {
  std::vector<float> energies;
  for (auto row = pending_.begin(); row != pending_.end(); row += channels_)
    energies.push_back(std::transform_reduce(row, row + channels_, row, 0.0F));
  std::vector<float> typical = energies;
  std::erase_if(typical, [](float energy) { return !(energy > 0); });
  if (typical.empty()) return;
  const auto median = typical.begin() + std::ssize(typical) / 2;
  std::ranges::nth_element(typical, median);
  const float limit = most_energy * *median;
  for (size_t k = 0; k < energies.size(); ++k) {
    if (!(energies[k] > limit)) continue;
    const float factor = std::sqrt(limit / energies[k]);
    for (float& x : std::span(pending_).subspan(k * channels_, channels_)) x *= factor;
  }
}

void HessianSum::add_pending() {
  limit_pending_rows();
  const kernels::Set& set = kernels::chosen();
  const int64_t rows = std::ssize(pending_) / channels_, band = kernels::max_matmul_rows;
  std::vector<float> packed(set.packed_size(rows, block_)), transposed(block_ * rows);
  for (int64_t first = 0; first < channels_; first += block_) {
    const int64_t size = std::min(block_, channels_ - first), bands = ceil_div(size, band);
    set.pack(&pending_[first], channels_, /*transposed=*/false, rows, size, packed.data());
    parallel_for(bands, size > narrow_hessian_block ? available_cpus() : 1, [&](size_t k) {
      // The longest first.
      const int64_t start = (bands - 1 - static_cast<int64_t>(k)) * band, end = std::min(start + band, size);
      float *left = &transposed[start * rows], *sums = &sum_[(first + start) * block_];
      set.transpose(&pending_[first + start], channels_, rows, end - start, left, rows);
      const kernels::Gemm product{.m = end - start,
                                  .n = end,
                                  .k = rows,
                                  .a = left,
                                  .a_stride = rows,
                                  .c = sums,
                                  .c_stride = block_,
                                  .epilogue = {.addend = sums}};
      set.multiply_packed(product, packed.data(), rows, 0, 0);
    });
  }
  pending_.clear();
}

std::vector<float> HessianSum::finish() {
  if (!pending_.empty()) add_pending();
  pending_.shrink_to_fit();
  for (int64_t row = 0; row < channels_; ++row) {
    const int64_t first = row / block_ * block_;
    for (int64_t column = first; column < row; ++column)
      sum_[column * block_ + row - first] = sum_[row * block_ + column - first];
  }
  return std::move(sum_);
}

}  // namespace ptec::inline quant
