#pragma once

#include "backends/xnnpack/assemble.h"

namespace ptec::xnnpack {

// XNNPACK can widen a filter itself, as it packs it.
enum class Filters : uint8_t { kept, widened };

// Makes all arithmetic f32, and leaves f16 to arguments and the casts that the model asks for.
// XNNPACK sums f16 in f16 on the Arm cores that can, which loses 30 dB or more, and in f32 on other CPUs.
void widen_halves(Subgraph& subgraph, Filters filters);

}  // namespace ptec::xnnpack
