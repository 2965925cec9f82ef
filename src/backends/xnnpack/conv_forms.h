// The forms that a convolution can take, and the choice among them.
#pragma once

#include "backends/xnnpack/cost.h"

namespace ptec::xnnpack {

// Gives each float convolution of fixed sizes its cheapest form. Together they may add `budget` times the bytes of the
// graph's float constants. The graph has been legalized, and must not be simplified again before it is partitioned.
bool choose_conv_forms(Graph& graph, const CostModel& model, double budget);

}  // namespace ptec::xnnpack
