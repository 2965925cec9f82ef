// Ops whose result at each position depends on that position alone. Operands have one dtype, and broadcast.
#pragma once

#include <cmath>

#include "ir/graph.h"

namespace ptec {

struct Unary {
  // clang-format off
  enum Fn : uint8_t {
    abs, neg, sign, floor, ceil, round, trunc, sqrt, rsqrt, exp, expm1, log, log1p, log2, log10,
    sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh, erf, sigmoid,
    gelu, gelu_tanh, silu, hardswish, hardsigmoid, bitwise_not,
  };
  // clang-format on
  static const OpInfo info;
  Fn fn = abs;
  void fields(Fields& f) { f.choice("fn", fn, bitwise_not); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
  bool rounds() const { return fn == floor || fn == ceil || fn == round || fn == trunc; }
  bool is_periodic() const { return fn == sin || fn == cos || fn == tan; }
  bool is_logarithm() const { return fn == log || fn == log2 || fn == log10; }
};
std::string_view to_string(Unary::Fn fn);

// On integers, div rounds towards zero. On bools, the bitwise functions are the logical ones.
// remainder has the sign of the divisor, and fmod that of the dividend. prelu is a >= 0 ? a : a * b.
struct Binary {
  // clang-format off
  enum Fn : uint8_t {
    add, sub, mul, div, floor_div, remainder, fmod, pow, minimum, maximum, atan2, prelu,
    bitwise_and, bitwise_or, bitwise_xor, shift_left, shift_right, eq, ne, lt, le,
  };
  // clang-format on
  static const OpInfo info;
  Fn fn = add;
  void fields(Fields& f) { f.choice("fn", fn, le); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
  bool compares() const { return fn >= eq; }
};
std::string_view to_string(Binary::Fn fn);

// condition ? a : b
struct Where {
  static const OpInfo info;
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// Floats become integers by rounding towards zero.
struct Cast {
  static const OpInfo info;
  DType to = DType::f32;
  void fields(Fields& f) { f("to", to); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// Of floats, with min <= max. NaN stays NaN.
struct Clamp {
  static const OpInfo info;
  double min = -INFINITY, max = INFINITY;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// x > 0 ? x : alpha * (exp(x) - 1)
struct Elu {
  static const OpInfo info;
  double alpha = 1;
  void fields(Fields& f) { f("alpha", alpha); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

// A value, or a number that takes the dtype of the value beside it.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  Operand(double number) : number_(number) {}
  Value beside(const Operand& other) const;

 private:
  Value value_;
  double number_ = 0;
};

Value unary(Unary::Fn fn, Value x);
Value binary(Binary::Fn fn, const Operand& a, const Operand& b);
// At least one of `a` and `b` is a value.
Value where(Value condition, const Operand& a, const Operand& b);
Value cast(Value x, DType dtype);
// Of any dtype. An infinite limit is none.
Value clamp(Value x, double min, double max);
// f16 and bf16 as f32, in which PyTorch does their arithmetic; others as they are.
Value widen(Value x);

inline Value operator+(const Operand& a, const Operand& b) { return binary(Binary::add, a, b); }
inline Value operator-(const Operand& a, const Operand& b) { return binary(Binary::sub, a, b); }
inline Value operator*(const Operand& a, const Operand& b) { return binary(Binary::mul, a, b); }
inline Value operator/(const Operand& a, const Operand& b) { return binary(Binary::div, a, b); }
inline Value operator&(Value a, Value b) { return binary(Binary::bitwise_and, a, b); }
inline Value operator|(Value a, Value b) { return binary(Binary::bitwise_or, a, b); }
inline Value operator-(Value x) { return unary(Unary::neg, x); }
inline Value operator~(Value x) { return unary(Unary::bitwise_not, x); }
inline Value minimum(const Operand& a, const Operand& b) { return binary(Binary::minimum, a, b); }
inline Value maximum(const Operand& a, const Operand& b) { return binary(Binary::maximum, a, b); }
inline Value equal(const Operand& a, const Operand& b) { return binary(Binary::eq, a, b); }
inline Value not_equal(const Operand& a, const Operand& b) { return binary(Binary::ne, a, b); }
inline Value less(const Operand& a, const Operand& b) { return binary(Binary::lt, a, b); }
inline Value less_equal(const Operand& a, const Operand& b) { return binary(Binary::le, a, b); }
inline Value greater(const Operand& a, const Operand& b) { return less(b, a); }
inline Value greater_equal(const Operand& a, const Operand& b) { return less_equal(b, a); }
inline Value is_nan(Value x) { return not_equal(x, x); }
inline Value abs(Value x) { return unary(Unary::abs, x); }
inline Value floor(Value x) { return unary(Unary::floor, x); }
inline Value sqrt(Value x) { return unary(Unary::sqrt, x); }
inline Value exp(Value x) { return unary(Unary::exp, x); }
inline Value log(Value x) { return unary(Unary::log, x); }
inline Value sigmoid(Value x) { return unary(Unary::sigmoid, x); }
inline Value tanh(Value x) { return unary(Unary::tanh, x); }
inline Value relu(Value x) { return clamp(x, 0, INFINITY); }

}  // namespace ptec
