// Winograd's F(m x m, 3 x 3) in XNNPACK's own nodes. Each m x m tile of the result takes (m + 2)^2 products of channels
// in place of 9 m^2, and the filter grows from 9 matrices to that many.
#pragma once

#include "ir/graph.h"

namespace ptec::xnnpack {

// `conv` is in float, channels last, of fixed sizes and ungrouped. `tile` is 2 or 4. Null unless its window is 3 x 3,
// with no stride or dilation.
Value winograd(const Node& conv, int64_t tile);

}  // namespace ptec::xnnpack
