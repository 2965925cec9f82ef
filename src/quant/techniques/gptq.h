// GPTQ (Frantar et al., 2022): makes up for each weight's quantization error in the weights that are quantized after
// it.
#pragma once

#include <vector>

#include "quant/weights.h"

namespace ptec::inline quant {

// It depends only on a layer's input, so layers with the same input share one.
class GptqRounding : public WeightRounding {
 public:
  // See Channels::hessian, which is a sum over `rows`.
  GptqRounding(std::span<const float> hessian, uint64_t rows);

  const std::vector<float>& importance() const override { return importance_; }
  void adjust(std::span<float> row, std::span<const float> scales, int64_t group, Levels levels) const override;

 private:
  void factor_block(const float* hessian, int64_t first, int64_t size, uint64_t rows);

  // GPTQ's act-order, within each block: the largest diagonals go first, as they leave the most columns to make up for
  // them.
  std::vector<int64_t> order_;
  // At [k * block + j]: how much of the error of column order_[k] goes to the j-th column of its block's order.
  std::vector<float> shares_;
  std::vector<float> importance_;  // What is left of each column's error, once the others have made up for it.
};

}  // namespace ptec::inline quant
