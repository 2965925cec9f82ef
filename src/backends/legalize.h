// Splits the ops that a backend will not take whole. Each attempt is built in a graph of its own, so one that does
// not pay leaves nothing behind.
#pragma once

#include "backends/backend.h"

namespace ptec::inline backends {

// Rewrites the nodes of which `backend` can then take most. Those that `fallback` takes whole otherwise stay whole.
bool legalize_for(Graph& graph, const Backend& backend, const Backend& fallback);
// Rewrites every node outside a partition until `backend` takes it. Refuses those for which that fails, all at once.
bool legalize_fully(Graph& graph, const Backend& backend);

}  // namespace ptec::inline backends
