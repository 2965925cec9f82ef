#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// Puts each expert of a mixture in a branch that is taken only if a token has chosen it. Its layers can then no longer
// be quantized.
bool skip_idle_experts(Graph& graph);

}  // namespace ptec::inline passes
