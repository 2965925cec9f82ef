#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// Does long attention of fixed sizes a few heads or queries at a time, for a backend that holds all of its scores.
bool split_attention(Graph& graph);

}  // namespace ptec::inline passes
