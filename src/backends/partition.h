#pragma once

#include "backends/backend.h"

namespace ptec::inline backends {

// Of one call, inputs and outputs together. The runtime's XNNPACK backend loads no more.
constexpr size_t most_delegate_arguments = 4096;

// Gathers the nodes that `backend` takes into as few Partition nodes as their dependencies allow. Returns whether
// there were any.
bool partition(Graph& graph, const Backend& backend);

}  // namespace ptec::inline backends
