// Random numbers. They follow PyTorch's distributions, not its sequence.
#include <numbers>

#include "import/aten/formulas.h"
#include "ops/index.h"

namespace ptec::inline importing {
namespace {

// In [0, 1). The runtime's kernel rounds a double, which can give 1.
Value uniform(Graph& graph, const Shape& shape) { return minimum(graph.add(Random{shape}), 1 - 0x1p-24); }
// Never 0, so that it has a logarithm.
Value positive_uniform(Graph& graph, const Shape& shape) { return maximum(uniform(graph, shape), 0x1p-25); }
// An f64 with 48 random bits.
Value fine_uniform(Graph& graph, const Shape& shape) {
  const Value coarse = cast(floor(uniform(graph, shape) * 0x1p24), DType::f64);
  return (coarse + cast(uniform(graph, shape), DType::f64)) * 0x1p-24;
}

Shape drawn_shape(Call& c) {
  c.ignore({"self", "size"});
  return c.result().shape;
}

int significant_bits(DType dtype) {
  return dtype == DType::f16 ? 11 : dtype == DType::bf16 ? 8 : dtype == DType::f32 ? 24 : 53;
}

Value between(Call& c) {
  Value u = cast(uniform(c.graph(), drawn_shape(c)), c.math_dtype());
  // Rounding to a half must not give 1.
  if (const double steps = std::exp2(significant_bits(c.dtype())); is_half(c.dtype())) u = floor(u * steps) / steps;
  return u * (c.real("to", 1) - c.real("from", 0)) + c.real("from", 0);
}

Value normal(Call& c, double centre, double spread) {
  const DType dtype = c.math_dtype();
  return cast(c.graph().add(Random{drawn_shape(c), true}), dtype) * c.tensor("std", dtype, spread) +
         c.tensor("mean", dtype, centre);
}

Value integers(Call& c, Call::Name from, Call::Name to) {
  const double end = is_float(c.dtype()) ? std::exp2(significant_bits(c.dtype())) : highest(c.dtype());
  const Value span = c.tensor(to, DType::f64, end + 1) - c.tensor(from, DType::f64, 0);
  return cast(fine_uniform(c.graph(), drawn_shape(c)) * span, DType::i64) + c.tensor(from, DType::i64, 0);
}

Value bernoulli(Call& c) {
  // The in-place form has a default for p, and the plain one takes the chances from its input.
  const bool from_input = !c.has("p") && c.overload() == "default";
  const Value chances = c.tensor(from_input ? "self" : "p", DType::f32, 0.5);
  return less(uniform(c.graph(), drawn_shape(c)), chances);
}

Value exponential(Call& c) { return -log(cast(positive_uniform(c.graph(), drawn_shape(c)), c.math_dtype())); }

// Each category arrives after an exponential time at its own rate, and the first to arrive are drawn.
Value multinomial(Call& c) {
  const Value weights = c.tensor("self", DType::f64);
  const Size count = c.size("num_samples");
  if (!c.flag("replacement", false) || count == 1) {
    const Value speeds = weights / -log(cast(positive_uniform(c.graph(), weights.shape()), DType::f64));
    return count == 1 ? arg_reduce(speeds, -1, true) : top_k(speeds, -1, count, true)[1];
  }
  const Value totals = cumsum(weights, -1), whole = slice(totals, -1, totals.size(-1) - 1, 1);
  return insertion_points(totals, fine_uniform(c.graph(), c.result().shape) * whole, true);
}

const Importers random_importers{
    {"rand rand_like uniform", between},
    {"randn randn_like normal normal_functional", [](Call& c) { return normal(c, 0, 1); }},
    {"log_normal", [](Call& c) { return exp(normal(c, 1, 2)); }},
    {"randint randint_like", [](Call& c) { return integers(c, "low", "high"); }},
    {"random", [](Call& c) { return integers(c, "from", "to"); }},
    {"bernoulli", bernoulli},
    {"exponential", [](Call& c) { return exponential(c) / c.real("lambd", 1); }},
    {"geometric", [](Call& c) { return unary(Unary::ceil, exponential(c) / -std::log1p(-c.real("p"))); }},
    {"cauchy",
     [](Call& c) {
       const Value angle = (fine_uniform(c.graph(), drawn_shape(c)) - 0.5) * std::numbers::pi;
       return unary(Unary::tan, angle) * c.real("sigma", 1) + c.real("median", 0);
     }},
    {"multinomial", multinomial},
    {"randperm", [](Call& c) { return top_k(fine_uniform(c.graph(), {c.size("n")}), 0, c.size("n"), true)[1]; }},
};

}  // namespace
}  // namespace ptec::inline importing
