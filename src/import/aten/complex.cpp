// Ops that make, take apart and do arithmetic on complex tensors.
#include "import/aten/complex.h"

#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec::inline importing {

Parts parts_as(Call& c, Call::Name name, DType dtype) {
  return each_part(c.parts(name), [&](Value x) { return cast(x, dtype); });
}

Parts complex_product(const Parts& a, const Parts& b, Value (*times)(Value, Value)) {
  const auto of = [&](Value x, Value y) { return times ? times(x, y) : x * y; };
  if (!b.imaginary) return each_part(a, [&](Value x) { return of(x, b.real); });
  if (!a.imaginary) return each_part(b, [&](Value y) { return of(a.real, y); });
  const Value rr = of(a.real, b.real), ii = of(a.imaginary, b.imaginary);
  const Value ri = of(a.real, b.imaginary), ir = of(a.imaginary, b.real);
  return {rr - ii, ri + ir};
}

Values both_parts(const Parts& z) {
  const Value imaginary = z.imaginary ? z.imaginary : scalar(z.real, 0);
  const Shape shape = broadcast(z.real.shape(), imaginary.shape());
  return {expand(z.real, shape), expand(imaginary, shape)};
}

namespace {

Parts complex_operand(Call& c, Call::Name name) { return parts_as(c, name, c.dtype()); }
Parts whole(const Parts& z) { return {z.real, both_parts(z)[1]}; }
Parts self(Call& c) { return whole(complex_operand(c, c.first())); }
Parts conjugate(const Parts& z) { return {z.real, z.imaginary ? -z.imaginary : Value()}; }
Parts rotated(Value length, Value angle) {
  return {length * unary(Unary::cos, angle), length * unary(Unary::sin, angle)};
}
Value angle(const Parts& z) { return binary(Binary::atan2, z.imaginary, z.real); }

// A number near the larger part, by which both are divided so that their squares stay in range.
Value scale(const Parts& z) {
  const double limit = z.real.dtype() == DType::f64 ? 0x1p1000 : 0x1p120;
  return clamp(abs(z.real) + abs(z.imaginary), 1 / limit, limit);
}

Value magnitude(const Parts& z) {
  const Value unit = scale(z), a = z.real / unit, b = z.imaginary / unit;
  return sqrt(a * a + b * b) * unit;
}

Parts quotient(const Parts& a, const Parts& b) {
  if (!b.imaginary) return each_part(a, [&](Value x) { return x / b.real; });
  const Value unit = scale(b), p = b.real / unit, q = b.imaginary / unit, below = (p * p + q * q) * unit;
  return each_part(complex_product(a, {p, -q}), [&](Value x) { return x / below; });
}

Parts reciprocal(const Parts& z) { return quotient({scalar(z.real, 1)}, z); }
Parts logarithm(const Parts& z) { return {log(magnitude(z)), angle(z)}; }
Parts exponential(const Parts& z) { return rotated(exp(z.real), z.imaginary); }
Parts root(const Parts& z) { return rotated(sqrt(magnitude(z)), angle(z) * 0.5); }

Values added(Call& c) {
  Parts a = complex_operand(c, "self"), b = complex_operand(c, "other");
  if (c.name() == "rsub") std::swap(a, b);
  if (c.has("alpha")) b = complex_product(b, complex_operand(c, "alpha"));
  const Binary::Fn fn = c.name() == "add" ? Binary::add : Binary::sub;
  return both_parts({binary(fn, a.real, b.real), binary(fn, whole(a).imaginary, whole(b).imaginary)});
}

Values power(Call& c) {
  const Parts z = self(c);
  if (c.is_literal("exponent")) {
    const double exponent = c.real("exponent");
    if (exponent == 0) return both_parts({full(c.graph(), c.result(), 1)});
    if (exponent == std::floor(exponent) && std::abs(exponent) <= 4) {
      Parts y = z;
      for (int k = 1; k < std::abs(exponent); ++k) y = complex_product(y, z);
      return both_parts(exponent < 0 ? reciprocal(y) : y);
    }
  }
  const Parts w = whole(complex_operand(c, "exponent"));
  const Parts y = exponential(complex_product(logarithm(z), w));
  const Value vanishes = equal(magnitude(z), 0) & greater_equal(w.real, 0);
  return both_parts({where(vanishes, cast(equal(w.real, 0), c.dtype()), y.real), where(vanishes, 0, y.imaginary)});
}

Values trigonometric(Call& c) {
  const bool hyperbolic = c.name().ends_with('h'), sine = c.name().starts_with('s');
  auto [a, b] = self(c);
  if (hyperbolic) std::swap(a, b);
  const Value sin = unary(Unary::sin, a), cos = unary(Unary::cos, a);
  const Value sinh = unary(Unary::sinh, b), cosh = unary(Unary::cosh, b);
  if (!sine) return {cos * cosh, hyperbolic ? sin * sinh : -(sin * sinh)};
  return hyperbolic ? Values{cos * sinh, sin * cosh} : Values{sin * cosh, cos * sinh};
}

Values matrix_product(Call& c) {
  require(c.node.inputs.size() >= 2, "it needs two operands");
  Parts a = complex_operand(c, c.first()), b = complex_operand(c, c.node.inputs[1].first);
  if (c.name() == "vdot") a = conjugate(a);
  if (c.name() != "outer") return both_parts(complex_product(a, b, matmul));
  return both_parts(complex_product(each_part(a, [](Value x) { return unsqueeze(x, 1); }), b));
}

Value compared(Call& c) {
  const DType dtype = c.common_dtype({"self", "other"});
  const Parts a = whole(parts_as(c, "self", dtype)), b = whole(parts_as(c, "other", dtype));
  const Value same = equal(a.real, b.real) & equal(a.imaginary, b.imaginary);
  return c.name() == "eq" ? same : ~same;
}

Values converted(Call& c) {
  c.ignore({"copy", "other"});
  const Parts z = whole(c.parts("self"));
  if (c.dtype() == DType::boolean) return {cast(z.real, c.dtype()) | cast(z.imaginary, c.dtype())};
  return {z.real, z.imaginary};
}

// Between a complex tensor and its parts along the last axis.
Values repacked(Call& c) {
  const Parts z = c.parts("self");
  const Type result = c.result();
  if (z.real.dtype() != result.dtype)
    throw Error("viewing the bits of {} as {} is not supported", z.real.dtype(), result.dtype)
        .help("convert the values with to()");
  if (z.imaginary && z.real.shape() == result.shape) return both_parts(z);
  if (z.imaginary) return {reshape(stack({z.real, z.imaginary}, -1), result.shape)};
  Shape shape = result.shape;
  shape.emplace_back(2);
  const Value pairs = reshape(z.real, shape);
  return {select(pairs, -1, 0), select(pairs, -1, 1)};
}

Values adjoint(Call& c) {
  return both_parts(conjugate(each_part(self(c), [](Value x) { return x.rank() < 2 ? x : transpose(x, -2, -1); })));
}

Values signs(Call& c) {
  const Parts z = self(c);
  const Value length = magnitude(z), below = where(equal(length, 0), 1, length);
  return {z.real / below, z.imaginary / below};
}

Values ones(Call& c) {
  c.ignore({"self", "size"});
  return both_parts({full(c.graph(), c.result(), 1)});
}

constexpr unsigned complex = Importer::for_complex;

const Importers complex_importers{
    {"view_as_real view_as_complex view.dtype", repacked, complex | Importer::view},
    {"real", [](Call& c) { return self(c).real; }, complex | Importer::view},
    {"imag", [](Call& c) { return self(c).imaginary; }, complex | Importer::view},
    {"complex", [](Call& c) { return both_parts({c.tensor("real"), c.tensor("imag")}); }, complex},
    {"polar", [](Call& c) { return both_parts(rotated(c.tensor("abs"), c.tensor("angle"))); }, complex},
    {"to type_as", converted, complex | Importer::view_or_copy},
    {"_to_copy", converted, complex},
    {"ones ones_like new_ones", ones, complex},
    {"conj _conj", [](Call& c) { return both_parts(conjugate(self(c))); }, complex | Importer::entangles},
    {"mH adjoint matrix_H", adjoint, complex | Importer::entangles},
    {"conj_physical _conj_physical", [](Call& c) { return both_parts(conjugate(self(c))); }, complex},
    {"abs absolute", [](Call& c) { return magnitude(self(c)); }, complex},
    {"angle", [](Call& c) { return angle(self(c)); }, complex},
    {"sgn", signs, complex},
    {"neg negative", [](Call& c) { return Values{-self(c).real, -self(c).imaginary}; }, complex},
    {"add sub subtract rsub", added, complex},
    {"mul multiply",
     [](Call& c) { return both_parts(complex_product(complex_operand(c, "self"), complex_operand(c, "other"))); },
     complex},
    {"div divide true_divide",
     [](Call& c) { return both_parts(quotient(complex_operand(c, "self"), complex_operand(c, "other"))); }, complex},
    {"reciprocal", [](Call& c) { return both_parts(reciprocal(self(c))); }, complex},
    {"square", [](Call& c) { return both_parts(complex_product(self(c), self(c))); }, complex},
    {"exp", [](Call& c) { return both_parts(exponential(self(c))); }, complex},
    {"log", [](Call& c) { return both_parts(logarithm(self(c))); }, complex},
    {"sqrt", [](Call& c) { return both_parts(root(self(c))); }, complex},
    {"rsqrt", [](Call& c) { return both_parts(reciprocal(root(self(c)))); }, complex},
    {"pow", power, complex},
    {"sin cos sinh cosh", trigonometric, complex},
    {"matmul linalg_matmul mm bmm mv dot vdot outer", matrix_product, complex},
    {"eq ne", compared, complex},
};

}  // namespace
}  // namespace ptec::inline importing
