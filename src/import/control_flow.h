#pragma once

#include "import/scope.h"

namespace ptec::inline importing {

// If the node only wraps a graph, as torch.no_grad() does, imports that graph in its place and returns true.
bool inline_wrapper(Scope& scope, const pt2::Node& node);

}  // namespace ptec::inline importing
