// A language model's residual stream has a few channels that are thousands of times the others, and an NPU gives all of
// them one scale. An RMS norm does not care how its input is turned, so a rotation that spreads those channels over all
// the others can be folded into the weights, as in QuaRot (Ashkboos et al., 2024).
#pragma once

#include "ir/graph.h"

namespace ptec::inline quant {

// `embeddings` is the result of the lookup that starts the stream. Nothing changes unless only tables and linear layers
// write to the stream, and only linear layers read it, perhaps through an RMS norm. The new weights are held as f16.
bool rotate_residual_stream(Value embeddings);

}  // namespace ptec::inline quant
