// Tensors that are empty at some calls, such as the boxes that pass a threshold.
#pragma once

#include "ir/graph.h"

namespace ptec {

// Whether the size depends on data, and can come to 0.
bool data_may_empty(const Size& size);

// The runtime's reductions abort on an empty operand, its matrix products leave their result unwritten, and XNNPACK's
// windows make up its sizes. So each of those gets a slice of zeros along such an axis, which is cut from its result.
void avoid_empty_operands(Graph& graph);

}  // namespace ptec
