#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// C++ may evaluate the operands of `f(x) + g(x)` in either order, and compilers differ, so the order in which a layer's
// pieces were added depends on the host. This gives them one that follows from the graph alone. Layers stay in theirs.
void settle_order(Graph& graph);

}  // namespace ptec::inline passes
