#pragma once

#include "ops/quantize.h"
#include "quant/rules.h"

namespace ptec {

// Rounds a weight, a row at a time, with symmetric scales for each row or group.
class RowRounder {
 public:
  // With `products` (see Channels), the error of each column is made up for in the columns after it, as in GPTQ
  // (Frantar et al., 2022).
  RowRounder(const Ints& sizes, const Precision& precision, GroupScales group_scales,
             std::span<const float> products = {});

  // Replaces the weights of row `index` by their rounded values, with levels that go at least as far as `reach`.
  // Threads may do different rows at once.
  void round(int64_t index, std::span<float> row, float reach);
  Constant finish() { return dequantized(Constant(integers_), std::move(encoding_)); }

 private:
  Tensor integers_;
  Encoding encoding_;
  int64_t group_;
  std::optional<GroupScales> group_scales_;  // Unless a row is one group.
  std::vector<std::vector<float>> shares_;
};

// The largest magnitude, which is NaN if any is.
float largest_magnitude(std::span<const float> values);

}  // namespace ptec
