#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// Moves a 1x1 convolution ahead of the upsampling that feeds it, if it adds no channels. Both then have less to do.
bool resize_late(Graph& graph);

}  // namespace ptec::inline passes
