// Arithmetic on complex tensors, as pairs. A null imaginary part is zero.
#pragma once

#include "import/call.h"

namespace ptec::inline importing {

// An argument's parts, both cast.
Parts parts_as(Call& c, Call::Name name, DType dtype);
// The product under `times`, which is linear in each operand.
Parts complex_product(const Parts& a, const Parts& b, Value (*times)(Value, Value) = nullptr);
// Both parts, broadcast to one shape, as the results of an importer.
Values both_parts(const Parts& z);

// `f` of each part.
template <class F>
Parts each_part(const Parts& z, const F& f) {
  return {f(z.real), z.imaginary ? f(z.imaginary) : Value()};
}

}  // namespace ptec::inline importing
