// The Walsh-Hadamard transform, scaled so that it is a rotation, and its own inverse. It spreads a few large channels
// over their neighbours.
#pragma once

#include <span>

#include "ir/graph.h"

namespace ptec::inline quant {

// Mixes each run of `size` rows, a power of two, of `numbers` [rows, width].
void hadamard(std::span<float> numbers, int64_t size, int64_t width = 1);
// The same along the last axis, as a small linear layer.
Value hadamard(Value x, int64_t size);

}  // namespace ptec::inline quant
