#include <algorithm>

#include "ir/define_op.h"
#include "ops/create.h"
#include "ops/elementwise.h"

namespace ptec {
namespace {

using I = int64_t;
using U = uint64_t;  // Integers wrap around.

I divisor(I b) {
  require(b != 0, "an integer is divided by zero");
  return b;
}
double real_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
double real_floor_div(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  return std::nearbyint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
}
I integer_pow(I base, I exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 ? base : 1) : 0;
  U result = 1;
  for (U square = base; exponent > 0; exponent /= 2, square *= square)
    if (exponent % 2) result *= square;
  return static_cast<I>(result);
}

struct BinaryRow {
  std::string_view name;
  double (*real)(double, double);
  I (*integer)(I, I);
};
// In the order of Binary::Fn.
constexpr BinaryRow binary_rows[] = {
    {"add", [](double a, double b) { return a + b; }, [](I a, I b) -> I { return U(a) + b; }},
    {"sub", [](double a, double b) { return a - b; }, [](I a, I b) -> I { return U(a) - b; }},
    {"mul", [](double a, double b) { return a * b; }, [](I a, I b) -> I { return U(a) * b; }},
    {"div", [](double a, double b) { return a / b; },
     [](I a, I b) { return b == -1 ? floor_div(a, b) : a / divisor(b); }},
    {"floor_div", real_floor_div, [](I a, I b) { return floor_div(a, divisor(b)); }},
    {"remainder", real_remainder, [](I a, I b) { return floor_mod(a, divisor(b)); }},
    {"fmod", std::fmod, [](I a, I b) { return b == -1 ? 0 : a % divisor(b); }},
    {"pow", std::pow, integer_pow},
    {"minimum", [](double a, double b) { return a < b || a != a ? a : b; }, [](I a, I b) { return std::min(a, b); }},
    {"maximum", [](double a, double b) { return a > b || a != a ? a : b; }, [](I a, I b) { return std::max(a, b); }},
    {"atan2", std::atan2},
    {"prelu", [](double a, double b) { return a >= 0 ? a : a * b; }},
    {"bitwise_and", nullptr, [](I a, I b) { return a & b; }},
    {"bitwise_or", nullptr, [](I a, I b) { return a | b; }},
    {"bitwise_xor", nullptr, [](I a, I b) { return a ^ b; }},
    {"shift_left", nullptr, [](I a, I b) -> I { return U(b) < 64 ? U(a) << b : 0; }},
    {"shift_right", nullptr, [](I a, I b) { return a >> std::min<U>(b, 63); }},
    {"eq", [](double a, double b) -> double { return a == b; }, [](I a, I b) -> I { return a == b; }},
    {"ne", [](double a, double b) -> double { return a != b; }, [](I a, I b) -> I { return a != b; }},
    {"lt", [](double a, double b) -> double { return a < b; }, [](I a, I b) -> I { return a < b; }},
    {"le", [](double a, double b) -> double { return a <= b; }, [](I a, I b) -> I { return a <= b; }},
};
static_assert(std::size(binary_rows) == Binary::le + 1);

// out = function(a, b), a short run of the innermost axis at a time.
template <class T, class Function>
Tensor zip(const Frame& f, Function function) {
  Tensor out = f.allocate();
  if (out.count() == 0) return out;
  Ints sizes = out.sizes(), a_strides = broadcast_strides(f.in[0].sizes(), out.rank()),
       b_strides = broadcast_strides(f.in[1].sizes(), out.rank());
  merge_axes(sizes, {&a_strides, &b_strides});
  constexpr int64_t run = 1024;
  T a[run], b[run];
  Ints index(sizes.size() - 1);
  int64_t written = 0;
  // Scaling the rows of a weight is much of a compile's time.
  const bool scales_rows =
      out.dtype() == DType::f32 && std::is_same_v<T, float> && a_strides.back() == 1 && b_strides.back() == 0;
  do {
    if (scales_rows) {
      const T *row = f.in[0].data<T>() + offset_of(index, a_strides),
              number = f.in[1].data<T>()[offset_of(index, b_strides)];
      std::transform(row, row + sizes.back(), out.data<T>() + written, [&](T x) { return function(x, number); });
      written += sizes.back();
      continue;
    }
    for (int64_t first = 0; first < sizes.back(); first += run) {
      const size_t count = std::min(run, sizes.back() - first);
      f.in[0].read<T>(offset_of(index, a_strides) + first * a_strides.back(), a_strides.back(), {a, count});
      f.in[1].read<T>(offset_of(index, b_strides) + first * b_strides.back(), b_strides.back(), {b, count});
      std::transform(a, a + count, b, a, function);
      out.write<T>(written, {a, count});
      written += count;
    }
  } while (next_index(index, sizes));
  return out;
}

// By squaring. Only 0, 1 and -1 stay in range with an exponent past 63, and for them its parity is enough.
Value integer_power(Value base, Value exponent) {
  const auto odd = [](Value x) { return cast(binary(Binary::bitwise_and, x, 1), DType::boolean); };
  const Value unit = equal(abs(base), 1), negative = less(exponent, 0);
  Value rest = where(negative | greater(exponent, 63), binary(Binary::bitwise_and, exponent, 1) + 62, exponent);
  Value result = scalar(base, 1);
  for (int bit = 0; bit < 6; ++bit, rest = binary(Binary::shift_right, rest, 1), base = base * base)
    result = result * where(odd(rest), base, 1);
  return where(negative & ~unit, 0, result);
}

}  // namespace

std::string_view to_string(Binary::Fn fn) { return binary_rows[fn].name; }

const OpInfo Binary::info = define_op<Binary>("binary", elementwise);
Type Binary::infer(const Types& in) const {
  expect_inputs(in, 2, 2, 2);
  require(is_float(in[0].dtype) ? binary_rows[fn].real != nullptr : binary_rows[fn].integer != nullptr,
          "{} cannot take {}", fn, in[0]);
  return {compares() ? DType::boolean : in[0].dtype, broadcast(in[0].shape, in[1].shape)};
}
Tensor Binary::run(const Frame& f) const {
  // Folding a batch norm multiplies every weight of a model, so this one case is compiled to vectors.
  if (fn == mul && f.out[0].dtype == DType::f32) return zip<float>(f, std::multiplies<>());
  return is_float(f.in[0].dtype()) ? zip<double>(f, binary_rows[fn].real) : zip<I>(f, binary_rows[fn].integer);
}
Value Binary::decompose(const Values& in) const {
  const Value a = in[0], b = in[1];
  const bool real = is_float(a.dtype());
  const auto signs_differ = [&](Value rest) { return not_equal(rest, 0) & not_equal(less(rest, 0), less(b, 0)); };
  switch (fn) {
    case prelu: return relu(a) + clamp(a, -INFINITY, 0) * b;
    case pow: return real ? Value() : integer_power(a, b);
    case fmod: return real ? Value() : a - a / b * b;
    case div: {
      if (real) return {};
      const Value floored = binary(floor_div, a, b);
      return floored + cast(not_equal(floored * b, a) & not_equal(less(a, 0), less(b, 0)), a.dtype());
    }
    case remainder: {
      if (!real) return a - binary(floor_div, a, b) * b;
      const Value rest = binary(fmod, a, b);
      return where(signs_differ(rest), rest + b, rest);
    }
    case floor_div: {
      if (!real) return {};
      const Value rest = binary(fmod, a, b);
      return where(equal(b, 0), a / b, unary(Unary::round, (a - rest) / b) - cast(signs_differ(rest), a.dtype()));
    }
    default: return {};
  }
}

const OpInfo Where::info = define_op<Where>("where", elementwise);
Type Where::infer(const Types& in) const {
  expect_inputs(in, 3, 3);
  require(in[0].dtype == DType::boolean && in[1].dtype == in[2].dtype, "it cannot choose between {} and {} by {}",
          in[1], in[2], in[0]);
  return {in[1].dtype, broadcast(in[0].shape, broadcast(in[1].shape, in[2].shape))};
}
Tensor Where::run(const Frame& f) const {
  Tensor out = f.allocate();
  const auto spread = [&](const Tensor& x) { return x.view(out.sizes(), 0, broadcast_strides(x.sizes(), out.rank())); };
  const Tensor condition = spread(f.in[0]), a = spread(f.in[1]), b = spread(f.in[2]);
  const int width = byte_size(out.dtype());
  for (int64_t k = 0, count = out.count(); k < count; ++k)
    std::memcpy(out.data() + k * width, (condition.data<uint8_t>()[k] ? a : b).data() + k * width, width);
  return out;
}

Value Operand::beside(const Operand& other) const {
  ensure(value_ || other.value_, "one operand is a value");
  return value_ ? value_ : scalar(other.value_, number_);
}

Value binary(Binary::Fn fn, const Operand& a, const Operand& b) {
  return add_op(Binary{fn}, {a.beside(b), b.beside(a)});
}
Value where(Value condition, const Operand& a, const Operand& b) {
  return add_op(Where{}, {condition, a.beside(b), b.beside(a)});
}

}  // namespace ptec
