// An epsilon or a floor keeps a division or a logarithm away from zero. The NPU may round it away, and the samples
// seldom show that, as it takes silence or an empty row.
#pragma once

#include "ir/graph.h"

namespace ptec::inline quant {

// The node that adds a small constant to `x`, or raises it to one, if fp16 or a quantization on the way loses that.
Node* lost_epsilon(Value x);
// Keeps such divisors, where they are on the NPU, from coming nearer to zero than fp16 can. A row of zeros that is
// divided by its length then stays zeros.
bool keep_divisors_from_zero(Graph& graph);

}  // namespace ptec::inline quant
