// Between the floats that an export takes for a picture, and the bytes that a program made with --io rgb does.
#pragma once

#include "ir/tensor.h"
#include "runtime/sample_options.h"

namespace ptec::inline runtime {

// The nearest bytes, channels last. `say` is warned if some floats are outside what bytes can stand for.
Tensor to_rgb_bytes(const Tensor& floats, const RgbInput& rgb, const SampleOptions::Listener& say = nullptr);
// As f32, in the export's layout.
Tensor from_rgb_bytes(const Tensor& bytes, const RgbInput& rgb);
// If the options have a folded scaling, the pictures among an export's inputs become what the program would see.
Tensors rounded_to_pixels(Tensors inputs, const SampleOptions& options);

}  // namespace ptec::inline runtime
