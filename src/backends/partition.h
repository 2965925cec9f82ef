#pragma once

#include "backends/backend.h"

namespace ptec {

// Gathers the nodes that `backend` takes into as few Partition nodes as their dependencies allow. Returns whether
// there were any.
bool partition(Graph& graph, const Backend& backend);

}  // namespace ptec
