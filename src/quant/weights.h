#pragma once

#include "ops/quantize.h"
#include "quant/rules.h"

namespace ptec {

// Rounds a weight, with symmetric scales for each row or group. With `products` (see Channels), the error of each
// column is made up for in the columns after it, as in GPTQ (Frantar et al., 2022).
Constant round_weight(const Tensor& weight, std::span<const float> bias, const Precision& precision, DType group_scales,
                      std::span<const float> products = {});

}  // namespace ptec
