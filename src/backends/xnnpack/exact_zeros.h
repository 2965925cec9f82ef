// Where a result that should be zero has to be exactly that.
#pragma once

#include <set>

#include "ir/graph.h"

namespace ptec::xnnpack {

// The nodes whose results reach a step or a pole before the next product, as where a convolution counts the pixels of a
// mask. Winograd's form gives the rounding errors of a tile's largest results to all of them, so it is not for these.
std::set<const Node*> needing_exact_zeros(const Graph& graph);

}  // namespace ptec::xnnpack
