// Elementwise arithmetic, comparison and logic.
#include "import/call.h"
#include "ops/elementwise.h"

namespace ptec {
namespace {

// The dtype to compute in. PyTorch does half arithmetic in f32, which matters for a number that a half cannot hold.
DType working_dtype(Call& c) {
  if (c.dtype() != DType::f16) return c.dtype();
  for (const char* name : {"other", "alpha"}) {
    if (!c.has(name) || (c.is_tensor(name) && c.tensor(name).dtype() == DType::f16)) continue;
    const double size = c.is_literal(name) ? std::abs(c.real(name)) : INFINITY;
    if (size > highest(DType::f16) || (size != 0 && size < 0x1p-14)) return DType::f32;
  }
  return DType::f16;
}

template <Binary::Fn fn>
Value arithmetic(Call& c) {
  const DType dtype = working_dtype(c);
  Value a = c.tensor(c.first(), dtype), b = c.tensor("other", dtype);
  if (c.name() == "rsub") std::swap(a, b);
  return binary(fn, a, (fn == Binary::add || fn == Binary::sub) && c.has("alpha") ? b * c.tensor("alpha", dtype) : b);
}

Value divided(Call& c) {
  const std::string rounding = c.text("rounding_mode");
  if (rounding == "floor") return arithmetic<Binary::floor_div>(c);
  const Value quotient = arithmetic<Binary::div>(c);
  return rounding == "trunc" ? unary(Unary::trunc, quotient) : quotient;
}

template <Binary::Fn fn, bool swapped = false>
Value comparison(Call& c) {
  const DType dtype = c.common_dtype({"self", "other"});
  const Value a = c.tensor("self", dtype), b = c.tensor("other", dtype);
  return swapped ? binary(fn, b, a) : binary(fn, a, b);
}

template <Binary::Fn fn>
Value logic(Call& c) {
  return binary(fn, c.tensor("self", DType::boolean), c.tensor("other", DType::boolean));
}

// ATen's name for each of these is ours.
Value function(Call& c) {
  int fn = 0;
  while (to_string(Unary::Fn(fn)) != c.name()) ++fn;
  return unary(Unary::Fn(fn), c.tensor("self", c.dtype()));
}

Value power(Call& c) {
  const Value x = c.tensor("self", c.dtype());
  if (c.is_literal("exponent")) {
    const double exponent = c.real("exponent");
    if (exponent == 1 || exponent == 2 || exponent == 3) return exponent == 1 ? x : exponent == 2 ? x * x : x * x * x;
    if (exponent == 0.5 || exponent == -0.5) return unary(exponent > 0 ? Unary::sqrt : Unary::rsqrt, x);
    if (is_float(x.dtype()) && (exponent == -1 || exponent == -2)) return 1 / (exponent == -1 ? x : x * x);
  }
  return binary(Binary::pow, x, c.tensor("exponent", c.dtype()));
}

Value clamped(Call& c) {
  Value x = c.tensor("self", c.dtype());
  if (c.has("min")) x = maximum(x, c.tensor("min", c.dtype()));
  return c.has("max") ? minimum(x, c.tensor("max", c.dtype())) : x;
}

const Importers rows{
    {"abs neg sign floor ceil round.default trunc sqrt rsqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan "
     "sinh cosh tanh asinh acosh atanh erf sigmoid silu hardswish hardsigmoid bitwise_not",
     function},
    {"add", arithmetic<Binary::add>, Importer::linear},
    {"sub subtract rsub", arithmetic<Binary::sub>, Importer::linear},
    {"mul multiply", arithmetic<Binary::mul>},
    {"div divide true_divide", divided},
    {"floor_divide", arithmetic<Binary::floor_div>},
    {"remainder", arithmetic<Binary::remainder>},
    {"fmod", arithmetic<Binary::fmod>},
    {"minimum min.other", arithmetic<Binary::minimum>},
    {"maximum max.other", arithmetic<Binary::maximum>},
    {"atan2 arctan2", arithmetic<Binary::atan2>},
    {"bitwise_and __and__", arithmetic<Binary::bitwise_and>},
    {"bitwise_or __or__", arithmetic<Binary::bitwise_or>},
    {"bitwise_xor __xor__", arithmetic<Binary::bitwise_xor>},
    {"bitwise_left_shift __lshift__", arithmetic<Binary::shift_left>},
    {"bitwise_right_shift __rshift__", arithmetic<Binary::shift_right>},
    {"pow", power},
    {"reciprocal", [](Call& c) { return 1 / c.tensor("self", c.dtype()); }},
    {"clamp clip clamp_min clamp_max", clamped},
    {"eq", comparison<Binary::eq>},
    {"ne not_equal", comparison<Binary::ne>},
    {"lt less", comparison<Binary::lt>},
    {"le less_equal", comparison<Binary::le>},
    {"gt greater", comparison<Binary::lt, true>},
    {"ge greater_equal", comparison<Binary::le, true>},
    {"logical_and", logic<Binary::bitwise_and>},
    {"logical_or", logic<Binary::bitwise_or>},
    {"logical_xor", logic<Binary::bitwise_xor>},
    {"logical_not", [](Call& c) { return ~c.tensor("self", DType::boolean); }},
    {"where.self where.ScalarSelf where.ScalarOther where.Scalar",
     [](Call& c) {
       return where(c.tensor("condition", DType::boolean), c.tensor("self", c.dtype()), c.tensor("other", c.dtype()));
     },
     Importer::linear},
    {"masked_fill",
     [](Call& c) { return where(c.tensor("mask", DType::boolean), c.tensor("value", c.dtype()), c.self()); },
     Importer::linear},
};

}  // namespace
}  // namespace ptec
