// X^T X of a layer's input, which says how errors in its weights add up in its result.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace ptec::inline quant {

// Only diagonal blocks are kept, which bounds memory and time. These are the narrowest.
constexpr int64_t narrow_hessian_block = 256;
// The widest blocks with which the Hessians of all the graph's linear layers fit in 1 GB.
int64_t widest_hessian_block(const Graph& graph);

// The few rows that are far larger than the others, such as a language model's first token, would be all that the sum
// shows. So a row counts for no more than a few typical ones.
class HessianSum {
 public:
  HessianSum(int64_t channels, int64_t widest_block);

  void add(std::span<const float> rows);
  // As in Channels::hessian. Nothing may be added afterwards.
  std::vector<float> finish();

 private:
  void limit_pending_rows();
  void add_pending();

  int64_t channels_, block_;
  std::vector<float> pending_;  // Adding a few rows at a time would be bound by the memory's speed.
  std::vector<float> sum_;      // Complete only in the lower triangle of each block.
};

}  // namespace ptec::inline quant
