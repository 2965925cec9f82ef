#pragma once

#include "backends/xnnpack/assemble.h"

namespace ptec::xnnpack {

// Dynamically quantized layers that have one filter and several biases add those in nodes of their own. The weight
// cache could not tell such layers apart, unless the filter were stored once for each.
void share_filters(Subgraph& subgraph);

}  // namespace ptec::xnnpack
