// Elementwise arithmetic, comparison and logic.
#include <numbers>

#include "import/aten/formulas.h"

namespace ptec::inline importing {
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

template <Unary::Fn fn>
Value also_named(Call& c) {
  return unary(fn, c.tensor("self", c.dtype()));
}

Value raised(Call& c) {
  const Value x = c.tensor("self", c.dtype());
  if (c.is_literal("exponent")) {
    const double exponent = c.real("exponent");
    if (exponent == 1 || exponent == 2 || exponent == 3) return exponent == 1 ? x : exponent == 2 ? x * x : x * x * x;
    if (exponent == 0.5 || exponent == -0.5) return unary(exponent > 0 ? Unary::sqrt : Unary::rsqrt, x);
    if (is_float(x.dtype()) && (exponent == -1 || exponent == -2)) return 1 / (exponent == -1 ? x : x * x);
  }
  return power(x, c.tensor("exponent", c.dtype()));
}

Value clamped(Call& c) {
  Value x = c.tensor("self", c.dtype());
  if (c.has("min")) x = maximum(x, c.tensor("min", c.dtype()));
  return c.has("max") ? minimum(x, c.tensor("max", c.dtype())) : x;
}

Value rounded(Call& c) {
  const double decimals = c.real("decimals", 0), scale = std::pow(10, std::abs(decimals));
  if (decimals == 0) return unary(Unary::round, c.self());
  const Value x = floats(c);
  return decimals > 0 ? unary(Unary::round, x * scale) / scale : unary(Unary::round, x / scale) * scale;
}

Value interpolated(Call& c) {
  const Value a = floats(c), b = floats(c, "end"), weight = floats(c, "weight");
  // Starting from the nearer end makes both ends exact.
  if (c.is_literal("weight"))
    return std::abs(c.real("weight")) < 0.5 ? a + weight * (b - a) : b - (b - a) * (1 - weight);
  return where(less(abs(weight), 0.5), a + weight * (b - a), b - (b - a) * (1 - weight));
}

template <Binary::Fn fn>
Value plus_scaled(Call& c) {
  const Value a = widened(c, "tensor1");
  return widened(c) + binary(fn, a * c.tensor("value", a.dtype(), 1), widened(c, "tensor2"));
}

template <Binary::Fn fn>
Value skipping_nan(Call& c) {
  const Value a = c.tensor("self", c.dtype()), b = c.tensor("other", c.dtype());
  return where(is_nan(a), b, where(is_nan(b), a, binary(fn, a, b)));
}

Value hypotenuse(Call& c) {
  const Value a = abs(floats(c)), b = abs(floats(c, "other")), longer = where(less(a, b), b, a);
  // Scaled so that squares stay in range.
  const Value length = where(equal(a + b, 0), 0, longer * sqrt(square(a / longer) + square(b / longer)));
  return where(equal(a, INFINITY) | equal(b, INFINITY), INFINITY, length);
}

Value made_finite(Call& c) {
  const Value x = c.self();
  const double nan = c.real("nan", 0), high = c.real("posinf", highest(x.dtype())),
               low = c.real("neginf", lowest(x.dtype()));
  if (!is_float(x.dtype())) return x;
  return where(is_nan(x), nan, where(equal(x, INFINITY), high, where(equal(x, -INFINITY), low, x)));
}

// An argument that a test for NaN or infinity can take.
Value testable(Call& c) { return is_float(c.self().dtype()) ? c.self() : c.tensor("self", DType::f32); }

Value close_to(Call& c) {
  const DType dtype = is_float(c.self().dtype()) ? c.self().dtype() : DType::f32;
  const Value a = c.tensor("self", dtype), b = c.tensor("other", dtype), gap = abs(a - b);
  const Value near = less(gap, INFINITY) & less_equal(gap, abs(b * c.real("rtol", 1e-5)) + c.real("atol", 1e-8));
  const Value close = equal(c.self(), c.tensor("other", c.self().dtype())) | near;
  return c.flag("equal_nan", false) ? close | (is_nan(a) & is_nan(b)) : close;
}

Value member_of(Call& c) {
  const Call::Name first = c.first(), second = c.has("test_element") ? "test_element" : "test_elements";
  const DType dtype = c.common_dtype({first, second});
  c.ignore({"assume_unique"});
  const Value x = c.tensor(first, dtype);
  const Value found = any_along(equal(unsqueeze(x, x.rank()), flatten(c.tensor(second, dtype))), {x.rank()}, false);
  return c.flag("invert", false) ? ~found : found;
}

// Euclid's algorithm. Taking the smaller of the two remainders at least halves the number at each step, and shrinks
// it by 1 + sqrt(2) in the long run.
Value common_divisor(Value a, Value b) {
  const int steps = byte_size(a.dtype()) * 13 / 2 + 1;
  a = abs(a);
  b = abs(b);
  for (int step = 0; step < steps; ++step) {
    const Value divisor = maximum(b, 1), rest = binary(Binary::remainder, a, divisor);
    a = where(equal(b, 0), a, b);
    b = minimum(rest, divisor - rest);
  }
  return a;
}

Value common_multiple(Call& c) {
  const Value a = widened(c), b = widened(c, "other");
  return abs(a / maximum(common_divisor(a, b), 1) * b);
}

// x * 2^exponent, in two steps so that neither factor overflows.
Value times_power_of_two(Value x, Value exponent) {
  const Value half = floor(clamp(exponent, -2000, 2000) * 0.5);
  return x * power(2, half) * power(2, exponent - half);
}

Values mantissa_and_exponent(Call& c) {
  const Value x = c.tensor("self", DType::f64), ordinary = greater(abs(x), 0) & less(abs(x), INFINITY);
  const Value guess = where(ordinary, floor(unary(Unary::log2, abs(x))) + 1, 0);
  // The logarithm may round up to a whole number.
  const Value exponent = guess - cast(ordinary & less(abs(times_power_of_two(x, -guess)), 0.5), DType::f64);
  return {times_power_of_two(x, -exponent), exponent};
}

const Importers arithmetic_importers{
    {"abs neg sign floor ceil trunc sqrt rsqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan "
     "sinh cosh tanh asinh acosh atanh erf sigmoid silu hardswish hardsigmoid bitwise_not",
     function},
    {"absolute", also_named<Unary::abs>},
    {"negative", also_named<Unary::neg>},
    {"sgn", also_named<Unary::sign>},
    {"fix", also_named<Unary::trunc>},
    {"arcsin", also_named<Unary::asin>},
    {"arccos", also_named<Unary::acos>},
    {"arctan", also_named<Unary::atan>},
    {"arcsinh", also_named<Unary::asinh>},
    {"arccosh", also_named<Unary::acosh>},
    {"arctanh", also_named<Unary::atanh>},
    {"special_erf", also_named<Unary::erf>},
    {"special_expit", also_named<Unary::sigmoid>},
    {"special_expm1", also_named<Unary::expm1>},
    {"special_log1p", also_named<Unary::log1p>},
    {"positive", [](Call& c) { return c.self(); }, Importer::view},
    {"round special_round", rounded},
    {"frac", [](Call& c) { return c.self() - unary(Unary::trunc, c.self()); }},
    {"square", [](Call& c) { return square(c.tensor("self", c.dtype())); }},
    {"exp2 special_exp2", [](Call& c) { return power(2, floats(c)); }},
    {"deg2rad", [](Call& c) { return floats(c) * (std::numbers::pi / 180); }},
    {"rad2deg", [](Call& c) { return floats(c) * (180 / std::numbers::pi); }},
    {"angle",
     [](Call& c) {
       const Value x = floats(c);
       return where(is_nan(x), x, cast(less(x, 0), x.dtype()) * std::numbers::pi);
     }},
    {"frexp", mantissa_and_exponent},
    {"ldexp", [](Call& c) { return times_power_of_two(c.tensor("self", DType::f64), c.tensor("other", DType::f64)); }},
    {"nan_to_num", made_finite},
    {"lerp", interpolated},
    {"addcmul", plus_scaled<Binary::mul>},
    {"addcdiv", plus_scaled<Binary::div>},
    {"fmin", skipping_nan<Binary::minimum>},
    {"fmax", skipping_nan<Binary::maximum>},
    {"hypot", hypotenuse},
    {"copysign",
     [](Call& c) {
       const Value size = abs(floats(c));
       return where(sign_bit(floats(c, "other")), -size, size);
     }},
    {"heaviside",
     [](Call& c) {
       const Value x = c.self();
       return where(equal(x, 0), c.tensor("values", x.dtype()), cast(greater(x, 0), x.dtype()));
     }},
    {"logaddexp", [](Call& c) { return log_add_exp(floats(c), floats(c, "other")); }},
    {"logaddexp2",
     [](Call& c) {
       return log_add_exp(floats(c) * std::numbers::ln2, floats(c, "other") * std::numbers::ln2) * std::numbers::log2e;
     }},
    {"gcd", [](Call& c) { return common_divisor(widened(c), widened(c, "other")); }},
    {"lcm", common_multiple},
    {"isnan", [](Call& c) { return is_nan(c.self()); }},
    {"isinf", [](Call& c) { return is_infinite(testable(c)); }},
    {"isposinf", [](Call& c) { return equal(testable(c), INFINITY); }},
    {"isneginf", [](Call& c) { return equal(testable(c), -INFINITY); }},
    {"isfinite", [](Call& c) { return less(abs(testable(c)), INFINITY); }},
    {"isreal", [](Call& c) { return full(c.graph(), c.self().type().with(DType::boolean), 1); }},
    {"signbit", [](Call& c) { return sign_bit(c.self()); }},
    {"isclose", close_to},
    {"isin", member_of},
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
    {"pow float_power", raised},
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
}  // namespace ptec::inline importing
