// How much room weights take.
#pragma once

#include "formats/pte/pte.h"
#include "ir/graph.h"

namespace ptec::inline runtime {

// A quantized weight counts as its integers and scales.
uint64_t weight_bytes(Graph& graph);
// What the .pte and its .ptd store for all the methods, besides initial state. A payload that is opaque counts whole.
uint64_t weight_bytes(const pte::Program& program);

}  // namespace ptec::inline runtime
