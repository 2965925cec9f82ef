#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// Places the node, unless it is held to as much already. Constants are where their users are.
void raise_placement(Node& node, const Placement& placement);
// The NPU quantizes even what it only moves. So this keeps the moves on the CPU that lead from a node placed there, or
// from an input, to another such node or an output.
// The bodies of a branch or loop go where it does.
bool spread_placement(Graph& graph);

}  // namespace ptec::inline passes
