// Changes a model's inputs and outputs to the forms that its first and last layers work in, so that the app can
// supply those and nothing has to be converted.
#pragma once

#include "ir/method.h"

namespace ptec::inline passes {

// Colour pictures become bytes with their channels last, which the graph scales.
void rgb_io(Method& method, const PixelScaling& scaling);
// Those of rank 4 get their second axis last, unless they are such bytes already.
void channels_last_io(Method& method);
// Those that are quantized at once, or have just been dequantized, become u8 with an encoding. The graph is simplified.
void uint8_io(Method& method);

}  // namespace ptec::inline passes
