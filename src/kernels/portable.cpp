#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/kernels.h"

namespace ptec::kernels {
namespace {

using Vector = float __attribute__((vector_size(16)));
inline Vector splat(float x) { return Vector{x, x, x, x}; }
inline Vector multiply_add(Vector a, Vector b, Vector c) { return a * b + c; }

#include "kernels/set.inc"

}  // namespace

const Set& portable() { return set; }

}  // namespace ptec::kernels
