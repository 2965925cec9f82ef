#pragma once

#include "ops/conv.h"

namespace ptec::inline engine {

// Whether transposed_by_phases() takes such a layer, once it is 2-D and channels-last.
bool has_phases(const Conv& op);

// With a stride s, each of the s phases of a transposed convolution's result is a plain convolution with every s-th tap
// of the filter. The op's own decomposition would multiply by the zeros between the pixels too, and would turn a
// quantized filter into floats. Null if it does not apply.
Value transposed_by_phases(const Node& node, const Conv& op);

}  // namespace ptec::inline engine
