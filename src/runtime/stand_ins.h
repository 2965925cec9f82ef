// Inputs for a model whose user gave none.
#pragma once

#include "ir/method.h"

namespace ptec::inline runtime {

// The export's example. Without one, seeded random floats, true flags and zeros for integers.
Tensors stand_in_inputs(const Method& method);
// Whether it has several floats, all the same.
bool is_flat(const Tensor& x);
// If it is, seeded random floats from 0 to 1.
Tensor enlivened(const Tensor& x);
// The same data at other sizes. Positions go on counting, and all else repeats.
Tensor resized(const Tensor& x, const Ints& sizes);
// For a later call of a model with state: positions start at `first`, and floats are in another order.
Tensor advanced(const Tensor& x, int64_t first);

}  // namespace ptec::inline runtime
