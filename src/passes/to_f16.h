#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// A copy of a simplified graph whose float inputs, outputs, weights and state are all f16.
Body to_f16(const Graph& graph);

}  // namespace ptec::inline passes
