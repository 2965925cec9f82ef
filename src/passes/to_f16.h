#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// A copy of a simplified graph whose float inputs, outputs, weights and state are all f16.
Body to_f16(const Graph& graph);
// Makes those that are halves f32, and leaves the inside of the graph as it is.
void widen_inputs_and_outputs(Graph& graph);

}  // namespace ptec::inline passes
