#pragma once

#include "ir/graph.h"

namespace ptec {

// A copy of a simplified graph whose float inputs, outputs, weights and state are all `dtype`: f16 or f32.
Body convert_floats(const Graph& graph, DType dtype);

}  // namespace ptec
