// Lowerings that the backends and the engine share. Each returns nothing if it does not apply.
#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// A convolution, pool, resize or shuffle in the other layout, between permutes.
Values in_layout(Node& node, bool channels_last);
// A softmax along any other axis than the last, between permutes.
Values softmax_last(Node& node);
// The node with its operands of dtype `from` cast to `to`, and its results cast back.
Values in_dtype(Node& node, DType from, DType to);

}  // namespace ptec::inline passes
