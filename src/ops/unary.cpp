#include <algorithm>
#include <numbers>

#include "ir/define_op.h"
#include "ops/create.h"
#include "ops/elementwise.h"

namespace ptec {
namespace {

constexpr double gelu_slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi, gelu_cubic = 0.044715;

int64_t same(int64_t x) { return x; }
int64_t negated(int64_t x) { return static_cast<int64_t>(0 - static_cast<uint64_t>(x)); }
double hardsigmoid_of(double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }

struct UnaryRow {
  std::string_view name;
  double (*real)(double);
  int64_t (*integer)(int64_t);
};
// In the order of Unary::Fn.
constexpr UnaryRow unary_rows[] = {
    {"abs", [](double x) { return std::abs(x); }, [](int64_t x) { return x < 0 ? negated(x) : x; }},
    {"neg", [](double x) { return -x; }, negated},
    {"sign", [](double x) -> double { return (x > 0) - (x < 0); },
     [](int64_t x) -> int64_t { return (x > 0) - (x < 0); }},
    {"floor", std::floor, same},
    {"ceil", std::ceil, same},
    {"round", std::nearbyint, same},
    {"trunc", std::trunc, same},
    {"sqrt", std::sqrt},
    {"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
    {"exp", std::exp},
    {"expm1", std::expm1},
    {"log", std::log},
    {"log1p", std::log1p},
    {"log2", std::log2},
    {"log10", std::log10},
    {"sin", std::sin},
    {"cos", std::cos},
    {"tan", std::tan},
    {"asin", std::asin},
    {"acos", std::acos},
    {"atan", std::atan},
    {"sinh", std::sinh},
    {"cosh", std::cosh},
    {"tanh", std::tanh},
    {"asinh", std::asinh},
    {"acosh", std::acosh},
    {"atanh", std::atanh},
    {"erf", std::erf},
    {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
    // PyTorch's is 0 that far out, in f64 too.
    {"gelu", [](double x) { return x / 2 * (x < -12 ? 0 : std::erfc(-x / std::numbers::sqrt2)); }},
    {"gelu_tanh", [](double x) { return x / 2 * (1 + std::tanh(gelu_slope * (x + gelu_cubic * x * x * x))); }},
    {"silu", [](double x) { return x / (1 + std::exp(-x)); }},
    {"hardswish", [](double x) { return x * hardsigmoid_of(x); }},
    {"hardsigmoid", hardsigmoid_of},
    {"bitwise_not", nullptr, [](int64_t x) { return ~x; }},
};
static_assert(std::size(unary_rows) == Unary::bitwise_not + 1);

template <class T>
Tensor map(const Frame& f, const std::function<T(T)>& function) {
  std::vector<T> values = f.in[0].values<T>();
  std::ranges::transform(values, values.begin(), function);
  return f.allocate().assign(values);
}

const Type& one_float(const Types& in) {
  expect_inputs(in, 1, 1);
  expect_float(in[0]);
  return in[0];
}

}  // namespace

std::string_view to_string(Unary::Fn fn) { return unary_rows[fn].name; }

const OpInfo Unary::info = define_op<Unary>("unary", elementwise);
Type Unary::infer(const Types& in) const {
  expect_inputs(in, 1, 1);
  require(is_float(in[0].dtype) ? unary_rows[fn].real != nullptr : unary_rows[fn].integer != nullptr,
          "{} cannot take {}", fn, in[0]);
  return in[0];
}
Tensor Unary::run(const Frame& f) const {
  if (is_float(f.out[0].dtype)) return map<double>(f, unary_rows[fn].real);
  if (fn == bitwise_not && f.out[0].dtype == DType::boolean) return map<int64_t>(f, [](int64_t x) { return 1 - x; });
  return map<int64_t>(f, unary_rows[fn].integer);
}
Value Unary::decompose(const Values& in) const {
  const Value x = in[0];
  if (!is_float(x.dtype()) && unary_rows[fn].integer == same) return x;
  switch (fn) {
    case sign: return cast(greater(x, 0), x.dtype()) - cast(less(x, 0), x.dtype());
    case trunc: return unary(floor, relu(x)) + unary(ceil, clamp(x, -INFINITY, 0));
    case rsqrt: return 1 / unary(sqrt, x);
    case log2: return unary(log, x) * std::numbers::log2e;
    case log10: return unary(log, x) * std::numbers::log10e;
    case gelu: return x * (unary(erf, x * (1 / std::numbers::sqrt2)) * 0.5 + 0.5);
    // (1 + tanh(y)) / 2 = sigmoid(2 * y)
    case gelu_tanh: return x * unary(sigmoid, x * (x * x * (2 * gelu_slope * gelu_cubic) + 2 * gelu_slope));
    case silu: return x * unary(sigmoid, x);
    case hardswish: return x * unary(hardsigmoid, x);
    case hardsigmoid: return clamp(x + 3, 0, 6) * (1.0 / 6);
    default: return {};
  }
}

const OpInfo Cast::info = define_op<Cast>("cast", elementwise);
Type Cast::infer(const Types& in) const {
  expect_inputs(in, 1, 1);
  require(!is_complex(to), "it cannot make a complex tensor");
  return in[0].with(to);
}
Tensor Cast::run(const Frame& f) const { return f.in[0].cast(to); }

const OpInfo Clamp::info = define_op<Clamp>("clamp", elementwise);
void Clamp::fields(Fields& f) {
  f("min", min);
  f("max", max);
}
Type Clamp::infer(const Types& in) const {
  require(min <= max, "its limits {} and {} are out of order", min, max);
  return one_float(in);
}
Tensor Clamp::run(const Frame& f) const {
  return map<double>(f, [&](double x) { return std::clamp(x, min, max); });
}

const OpInfo Elu::info = define_op<Elu>("elu", elementwise);
Type Elu::infer(const Types& in) const { return one_float(in); }
Tensor Elu::run(const Frame& f) const {
  return map<double>(f, [&](double x) { return x > 0 ? x : alpha * std::expm1(x); });
}
Value Elu::decompose(const Values& in) const {
  return relu(in[0]) + unary(Unary::expm1, clamp(in[0], -INFINITY, 0)) * alpha;
}

Value unary(Unary::Fn fn, Value x) { return add_op(Unary{fn}, {x}); }
Value cast(Value x, DType dtype) { return x.dtype() == dtype ? x : add_op(Cast{dtype}, {x}); }
Value widen(Value x) { return is_half(x.dtype()) ? cast(x, DType::f32) : x; }

Value clamp(Value x, double min, double max) {
  if (is_float(x.dtype()) && min <= max) return min == -INFINITY && max == INFINITY ? x : add_op(Clamp{min, max}, {x});
  if (min != -INFINITY) x = maximum(x, min);
  return max == INFINITY ? x : minimum(x, max);
}

}  // namespace ptec
