// What the importers of arithmetic, reductions and losses share.
#pragma once

#include "import/call.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline importing {

// An argument in the dtype in which PyTorch would do the call's float arithmetic.
inline Value floats(Call& c, Call::Name name = "self") { return c.tensor(name, c.math_dtype()); }
// An argument in the result's dtype, or in f32 if that is a half.
inline Value widened(Call& c, Call::Name name = "self") {
  return c.tensor(name, is_half(c.dtype()) ? DType::f32 : c.dtype());
}

inline Value square(Value x) { return x * x; }
inline Value log1p(Value x) { return unary(Unary::log1p, x); }
inline Value power(const Operand& base, const Operand& exponent) { return binary(Binary::pow, base, exponent); }
inline Value is_infinite(Value x) { return equal(abs(x), INFINITY); }
// True for -0 too.
inline Value sign_bit(Value x) { return is_float(x.dtype()) ? less(x + 1 / x, 0) : less(x, 0); }
inline Value log_sigmoid(Value x) { return minimum(x, 0) - log1p(exp(-abs(x))); }
inline Value log_add_exp(Value a, Value b) { return maximum(a, b) + log1p(exp(where(equal(a, b), 0, -abs(a - b)))); }
// x * factor, but 0 where x is 0 and y is a number.
inline Value times_unless_zero(Value x, Value factor, Value y) {
  return where(equal(x, 0) & ~is_nan(y), 0, x * factor);
}

// 0, 1, ... along one axis of `x`, ready to broadcast.
inline Value positions_along(Value x, int64_t axis) { return along(iota(x.graph(), x.size(axis)), axis, x.rank()); }
// How many elements these axes span, in the dtype of `x`.
inline Value count_along(Value x, const Ints& axes) {
  return size_value(x.graph(), product(picked(x.shape(), axes)), x.dtype());
}
// A result that has its elements in order, with or without the axes of size 1 that keepdim asks for.
inline Value as_recorded(Call& c, Value x) {
  c.ignore({"keepdim"});
  return reshape(x, c.result().shape);
}

// Of bools. Unlike a maximum, it takes empty axes.
Value any_along(Value flags, const Ints& axes, bool keep = true);
Value vector_norm(Value x, double order, const Ints& axes, bool keep = true);
// Each element combined with all before it. `combine` is associative, and `identity` changes nothing under it.
Value running(Value x, int64_t axis, double identity, Value (*combine)(Value, Value));
// `x` moved `distance` places up an axis, with `fill` coming in.
Value delayed(Value x, int64_t axis, const Size& distance, double fill);
// The positions that sort an axis. Equal elements keep their order, and NaN is the largest.
Value stable_order(Value x, int64_t axis, bool descending);
// How many elements of each sorted row come before each of that row's `keys`, by bisection.
Value insertion_points(Value rows, Value keys, bool after_equals);

}  // namespace ptec::inline importing
