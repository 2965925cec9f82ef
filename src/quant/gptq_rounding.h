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
  GptqRounding(std::span<const float> hessian, int64_t channels, uint64_t rows);

  const std::vector<float>& importance() const override { return importance_; }
  void adjust(std::span<float> rows, std::span<const float> scales, int64_t group, Levels levels) const override;

 private:
  // One diagonal block of the Hessian.
  struct Block {
    // GPTQ's act-order: the largest diagonals go first, as they leave the most columns to make up for them.
    Ints order;
    // At [i, j]: how much of the error of column order[i] goes to column order[j]. Packed for products.
    std::vector<float> shares;
    std::vector<float> near_shares;  // The same as [i, j % strip], for the j in the same strip as i.
  };
  void factor(std::span<const float> hessian, int64_t stride, uint64_t rows, Block& block);

  std::vector<Block> blocks_;
  std::vector<float> importance_;  // What is left of each column's error, once the others have made up for it.
};

}  // namespace ptec::inline quant
