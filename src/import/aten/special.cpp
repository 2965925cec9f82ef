// Special functions. Those without a kernel are approximated in f64, to about the accuracy of an f32 or better.
#include <numbers>

#include "import/aten/formulas.h"

namespace ptec::inline importing {
namespace {

constexpr double pi = std::numbers::pi, root_pi = 1 / std::numbers::inv_sqrtpi, root_two = std::numbers::sqrt2;
// How far an argument is moved up by recurrence before an asymptotic series is used.
constexpr int shift = 9;

Value doubles(Call& c, Call::Name name = "self") { return c.tensor(name, DType::f64); }
template <Value (*function)(Value)>
Value in_f64(Call& c) {
  return function(cast(c.self(), DType::f64));
}

// Highest power first.
Value polynomial(Value x, std::initializer_list<double> coefficients) {
  Value total;
  for (const double coefficient : coefficients) total = total ? total * x + coefficient : scalar(x, coefficient);
  return total;
}

Value counting(Value like, int64_t count) { return cast(iota(like.graph(), count), like.dtype()); }
Value with_last_axis(Value x) { return unsqueeze(x, x.rank()); }
// x, x + 1, ... on a new last axis.
Value steps_from(Value x) { return with_last_axis(x) + counting(x, shift); }
Value total(Value terms) { return sum(terms, {-1}, false); }
// pi * x less whole multiples of pi, so that integers give exactly 0.
Value reduced_angle(Value x) { return (x - unary(Unary::round, x)) * pi; }

// exp(x^2) * erfc(x). Where 1 - erf(x) has too few digits left, Laplace's continued fraction converges quickly.
Value erfcx(Value x) {
  Value fraction = x;
  for (int k = 12; k > 0; --k) fraction = x + (k * 0.5) / fraction;
  return where(less(x, 3.5), exp(square(x)) * (1 - unary(Unary::erf, x)), (1 / root_pi) / fraction);
}
Value erfc(Value x) { return where(less(x, 3.5), 1 - unary(Unary::erf, x), erfcx(x) * exp(-square(x))); }
Value ndtr(Value x) { return erfc(x * (-1 / root_two)) * 0.5; }
Value log_ndtr(Value x) {
  const Value t = x * (1 / root_two);
  return where(less(x, -1), log(erfcx(-t) * 0.5) - square(t), log1p(erfc(t) * -0.5));
}

// For q up to 1: Winitzki's estimate, then Newton's method on log(erfc(x)).
Value inverse_erfc(Value q) {
  constexpr double a = 0.147;
  const Value l = log(q * (2 - q)), t = l * 0.5 + 2 / (pi * a);
  Value x = sqrt(abs(sqrt(square(t) - l / a) - t));
  for (int step = 0; step < 2; ++step) {
    const Value scaled = erfcx(x);
    x = x + (log(scaled / q) - square(x)) * scaled * (root_pi / 2);
  }
  return where(equal(q, 0), INFINITY, x);
}
Value erfinv(Value y) {
  return where(less(abs(y), 1e-5), y * (root_pi / 2), inverse_erfc(1 - abs(y)) * unary(Unary::sign, y));
}
Value ndtri(Value p) { return inverse_erfc(minimum(p, 1 - p) * 2) * unary(Unary::sign, p - 0.5) * root_two; }

// Stirling's series, with the reflection formula for negative numbers.
Value lgamma(Value x) {
  const Value negative = less(x, 0), z = where(negative, 1 - x, x), w = z + shift;
  const Value series = polynomial(1 / square(w), {1.0 / 1188, -1.0 / 1680, 1.0 / 1260, -1.0 / 360, 1.0 / 12}) / w;
  const Value direct = (w - 0.5) * log(w) - w + std::log(2 * pi) / 2 + series - total(log(steps_from(z)));
  const Value result = where(negative, log(pi / abs(unary(Unary::sin, reduced_angle(x)))) - direct, direct);
  return where(is_infinite(x), INFINITY, where(equal(x, 1) | equal(x, 2), 0, result));
}

Value digamma(Value x) {
  const Value negative = less(x, 0), z = where(negative, 1 - x, x), w = z + shift;
  const Value series = polynomial(1 / square(w), {1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12, 0});
  const Value direct = log(w) - 0.5 / w - series - total(1 / steps_from(z)), angle = reduced_angle(x);
  const Value reflected = where(equal(angle, 0), NAN, direct - pi / unary(Unary::tan, angle));
  return where(equal(x, 0), -1 / x, where(negative, reflected, direct));
}

// The sum of (q + k)^-s over all k >= 0, for q > 0, by the Euler-Maclaurin formula.
Value zeta_sum(Value s, Value q) {
  const Value w = q + shift;
  Value tail = scalar(s, 0);
  int order = 10;
  for (const double bernoulli : {1.0 / 47900160, -1.0 / 1209600, 1.0 / 30240, -1.0 / 720, 1.0 / 12}) {
    tail = tail * (s + (order - 1)) * (s + order) / square(w) + bernoulli;
    order -= 2;
  }
  return total(power(steps_from(q), -with_last_axis(s))) + power(w, 1 - s) / (s - 1) +
         power(w, -s) * (tail * s / w + 0.5);
}

Value zeta(Value s, Value q) {
  // The terms with a negative base are the difference of two sums with a positive one.
  const Value part = q - floor(q), positive = greater(q, 0), ahead = zeta_sum(s, where(positive, q, part));
  const Value behind = power(-1, s) * (zeta_sum(s, 1 - part) - zeta_sum(s, 1 - q));
  const Value result = where(positive, ahead, where(equal(part, 0), INFINITY, ahead + behind));
  return where(equal(s, 1), INFINITY, where(less(s, 1), NAN, result));
}

Value polygamma(Call& c) {
  const int64_t n = c.integer("n");
  const Value x = doubles(c);
  const double s = static_cast<double>(n) + 1;
  return n == 0 ? digamma(x) : zeta(scalar(x, s), x) * (n % 2 ? std::tgamma(s) : -std::tgamma(s));
}

Value multivariate_lgamma(Call& c) {
  const Value x = doubles(c);
  const double p = c.real("p");
  return total(lgamma(with_last_axis(x) - counting(x, c.integer("p")) * 0.5)) + p * (p - 1) / 4 * std::log(pi);
}

// exp(-|x|) * I(x), of order 0 or 1. The midpoint rule on its periodic integral is exact to 9 digits up to 50, where
// the asymptotic series takes over.
template <int order>
Value scaled_bessel_i(Value x) {
  constexpr int points = 24;
  const Value size = abs(x), cosines = unary(Unary::cos, (counting(x, points) + 0.5) * (pi / points));
  const Value exponents = with_last_axis(size) * (cosines - 1);
  const Value near = total(order == 0 ? exp(exponents) : unary(Unary::expm1, exponents) * cosines) / points;
  Value series = scalar(x, 1);
  for (int k = 5; k > 0; --k) series = 1 + series * (((2 * k - 1) * (2 * k - 1) - 4 * order) / (8.0 * k)) / size;
  const Value result = where(less(size, 50), near, series / sqrt(size * (2 * pi)));
  return order == 0 ? result : result * unary(Unary::sign, x);
}
template <int order>
Value bessel_i(Value x) {
  return scaled_bessel_i<order>(x) * exp(abs(x));
}

Value sine_ratio(Value x) { return where(equal(x, 0), 1, unary(Unary::sin, x) / x); }
Value sinc(Value x) { return sine_ratio(x * pi); }
Value spherical_bessel(Value x) { return where(is_infinite(x), 0, sine_ratio(x)); }
Value entropy(Value x) { return where(less(x, 0), -INFINITY, where(equal(x, 0), 0, -x * log(x))); }

Value logit(Call& c) {
  Value x = floats(c);
  if (const double eps = c.real("eps", -1); eps >= 0)
    x = where(less(x, eps), eps, where(greater(x, 1 - eps), 1 - eps, x));
  return log(x / (1 - x));
}

template <Unary::Fn logarithm>
Value times_log(Call& c) {
  const Value y = floats(c, "other");
  return times_unless_zero(floats(c), unary(logarithm, y), y);
}

const Importers special_importers{
    {"erfc special_erfc", in_f64<erfc>},
    {"special_erfcx", in_f64<erfcx>},
    {"erfinv special_erfinv", in_f64<erfinv>},
    {"special_ndtr", in_f64<ndtr>},
    {"special_log_ndtr", in_f64<log_ndtr>},
    {"special_ndtri", in_f64<ndtri>},
    {"lgamma special_gammaln", in_f64<lgamma>},
    {"digamma special_digamma special_psi", in_f64<digamma>},
    {"polygamma special_polygamma", polygamma},
    {"mvlgamma special_multigammaln", multivariate_lgamma},
    {"special_zeta", [](Call& c) { return zeta(doubles(c), doubles(c, "other")); }},
    {"i0 special_i0 special_modified_bessel_i0", in_f64<bessel_i<0>>},
    {"special_i1 special_modified_bessel_i1", in_f64<bessel_i<1>>},
    {"special_i0e", in_f64<scaled_bessel_i<0>>},
    {"special_i1e", in_f64<scaled_bessel_i<1>>},
    {"sinc special_sinc", in_f64<sinc>},
    {"special_spherical_bessel_j0", in_f64<spherical_bessel>},
    {"special_entr", [](Call& c) { return entropy(floats(c)); }},
    {"logit special_logit", logit},
    {"xlogy special_xlogy", times_log<Unary::log>},
    {"special_xlog1py", times_log<Unary::log1p>},
};

}  // namespace
}  // namespace ptec::inline importing
