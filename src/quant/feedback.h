// Makes up for each weight's rounding error in the weights that are rounded after it, as in GPTQ (Frantar et al.,
// 2022).
#pragma once

#include <vector>

#include "quant/scales.h"

namespace ptec {

// It depends only on a layer's input, so layers with the same input share one.
class ErrorFeedback {
 public:
  // See Channels::products.
  explicit ErrorFeedback(std::span<const float> products);

  // How much each column's error counts, once the others have made up for it.
  const std::vector<float>& importance() const { return importance_; }
  // Moves each weight so that its nearest level is the one to take. Each `group` of weights has one of `scales`.
  void steer(std::span<float> row, std::span<const float> scales, int64_t group, Levels levels) const;

 private:
  void add_block(const float* products, int64_t first, int64_t size);

  // Within each block the busiest inputs go first, as they leave the most columns to make up for them.
  std::vector<int64_t> order_;
  // At [k * block + j]: how much of the error of column order_[k] goes to the j-th column of its block's order.
  std::vector<float> shares_;
  std::vector<float> importance_;
};

}  // namespace ptec
