#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// At its largest sizes.
double element_count(Value x);
// Whether the node sums products: a convolution, linear layer, matrix product or attention.
bool is_product(const Node& node);
// A rough count of the node's operations, at its largest sizes.
double work(const Node& node);

}  // namespace ptec::inline passes
