// Functions of one position. All keep NaNs. The polynomials are fits of least relative error.

inline Vector add(Vector a, Vector b) { return a + b; }
inline Vector sub(Vector a, Vector b) { return a - b; }
inline Vector mul(Vector a, Vector b) { return a * b; }
inline Vector div(Vector a, Vector b) { return a / b; }
// NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself.
inline Vector minimum(Vector a, Vector b) { return ((a < b) | (a != a)) ? a : b; }
inline Vector maximum(Vector a, Vector b) { return ((a > b) | (a != a)) ? a : b; }
// NOLINTEND(misc-redundant-expression)
inline Vector abs(Vector x) { return from_bits(bits_of(x) & 0x7fffffffU); }
inline Vector neg(Vector x) { return -x; }
inline Vector inverse_root(Vector x) { return 1 / square_root(x); }

// The highest power comes first.
template <class... Rest>
inline Vector polynomial(Vector x, float first, Rest... rest) {
  Vector y = splat(first);
  ((y = multiply_add(y, x, splat(rest))), ...);
  return y;
}

// exp(x) as 2^n * exp(r), with |r| <= log(2) / 2.
struct SplitExponential {
  Bits exponent;  // Its low bits are n plus a bias.
  Vector rest;
};
// `low`, if there is one, is a small part of the argument that `x` has no digits for.
template <int bias, class... Low>
inline SplitExponential split_exponential(Vector x, Low... low) {
  // Adding this rounds to an integer, which it leaves in the low bits.
  const Vector rounder = splat(0x1.8p23F + bias);
  const Vector rounded = multiply_add((x + ... + low), splat(1.44269504F), rounder), n = rounded - rounder;
  // log(2) comes in two parts, the first so short that its product is exact.
  const Vector r = multiply_add(n, splat(2.12194440e-4F), (multiply_add(n, splat(-0.693359375F), x) + ... + low));
  return {bits_of(rounded),
          polynomial(r, 0.00138142775F, 0.00836878962F, 0.0416683974F, 0.1666652F, 0.499999934F, 1.0F, 1.0F)};
}
// For an argument whose result is a normal number.
template <class... Low>
inline Vector normal_exp(Vector x, Low... low) {
  const auto [exponent, rest] = split_exponential<127>(x, low...);
  return rest * from_bits(exponent << 23);
}
inline Vector exp(Vector x) {
  // 2^n itself may be out of range, but its halves are not.
  const auto [exponent, rest] = split_exponential<254>(clamped(x, -104, 89));
  const Bits both = exponent & 0x1ffU, half = both >> 1;
  return rest * from_bits(half << 23) * from_bits((both - half) << 23);
}

// Both sides of the fraction are scaled by 2^-32, which keeps exp(-x) in range for as long as the result is not 0.
inline Vector sigmoid(Vector x) {
  const auto [exponent, rest] = split_exponential<127 - 32>(clamped(-x, -20, 110));
  return 0x1p-32F / multiply_add(rest, from_bits(exponent << 23), splat(0x1p-32F));
}

inline Vector tanh(Vector x) {
  const Vector a = abs(x), square = x * x;
  const Vector near = multiply_add(
      a * square, polynomial(square, -0.00570504621F, 0.0206391546F, -0.05373974F, 0.133314425F, -0.33333282F), a);
  const Vector y = a < 0.625F ? near : 1 - 2 / (exp(a + a) + 1);
  return from_bits(bits_of(y) | (bits_of(x) & 0x80000000U));
}

// The normal distribution's tail beyond a is exp(-a^2 / 2) times a smooth function of 1 / (a + 3).
// Both forms fade to 0 near 1e-32, long after PyTorch's do: on Intel's CPUs, subnormal results would make the product
// that follows ten times slower.
inline Vector gelu(Vector x) {
  const Vector limit = splat(12), a = at_most(abs(x), limit), t = 1 / (a + 3);
  // exp() would magnify the rounding of a^2, but the square of a's first 12 bits is exact.
  const Vector high = from_bits(bits_of(a) & 0xfffff000U);
  const Vector bell = normal_exp(high * high * -0.5F, (high - a) * (high + a) * 0.5F);
  const Vector tail = t *
                      polynomial(a * t, -0.0675265196F, 0.155048933F, -0.00118391996F, -0.116303186F, -0.255394033F,
                                 0.205464044F, 1.06925344F, -2.09049043F, 1.50000008F) *
                      bell;
  return x * (x < -limit ? Vector{} : x < 0 ? tail : 1 - tail);
}

inline Vector gelu_tanh(Vector x) {
  return x * (x < -9.5F ? Vector{} : sigmoid(x * polynomial(x * x, 0.0713548163F, 1.59576912F)));
}
inline Vector silu(Vector x) { return x * sigmoid(x); }
inline Vector hardsigmoid(Vector x) { return clamped(x + 3, 0, 6) * (1.0F / 6); }
inline Vector hardswish(Vector x) { return x * hardsigmoid(x); }

// Calls step(first, count) for each whole vector, and then for what is left.
template <class Step>
[[gnu::always_inline]] inline void each_vector(int64_t count, Step step) {
  int64_t k = 0;
  for (; k + lanes <= count; k += lanes) step(k, lanes);
  if (k < count) step(k, count - k);
}

// y[k] = value(k, how many). The last vector overlaps the one before, and is worked out first, as `y` may be an
// operand. Three at a time hide the latency of long polynomials.
template <class Value>
[[gnu::always_inline]] inline void fill_vectors(int64_t count, float* y, Value value) {
  if (count < lanes) return count > 0 ? store(y, value(0, count), count) : void();
  const Vector last = value(count - lanes, lanes);
  int64_t k = 0;
  for (; k + 3 * lanes < count; k += 3 * lanes) {
    const Vector first = value(k, lanes), second = value(k + lanes, lanes), third = value(k + 2 * lanes, lanes);
    store(y + k, first);
    store(y + k + lanes, second);
    store(y + k + 2 * lanes, third);
  }
  for (; k + lanes < count; k += lanes) store(y + k, value(k, lanes));
  store(y + count - lanes, last);
}

template <Vector (*fn)(Vector)>
[[gnu::flatten]] void map(const float* x, int64_t count, float* y) {
  fill_vectors(count, y, [&](int64_t k, int64_t n) { return fn(load(x + k, n)); });
}

template <Vector (*fn)(Vector, Vector)>
[[gnu::flatten]] void zip(const float* a, int64_t a_step, const float* b, int64_t b_step, int64_t count, float* y) {
  if (count == 0) return;
  const Vector first_a = splat(*a), first_b = splat(*b);
  if (a_step && b_step)
    return fill_vectors(count, y, [&](int64_t k, int64_t n) { return fn(load(a + k, n), load(b + k, n)); });
  fill_vectors(count, y, [&](int64_t k, int64_t n) {
    return fn(a_step ? load(a + k, n) : first_a, b_step ? load(b + k, n) : first_b);
  });
}

[[gnu::flatten]] inline void interpolate(const float* x, const Neighbours* neighbours, int64_t count, int64_t channels,
                                         float* y) {
  for (const Neighbours* end = neighbours + count; neighbours != end; ++neighbours, y += channels) {
    const float *a = x + neighbours->first * channels, *b = x + neighbours->second * channels;
    const float weight = neighbours->weight, rest = 1 - weight;
    if (channels < lanes)
      for (int64_t c = 0; c < channels; ++c) y[c] = a[c] * rest + b[c] * weight;
    else
      fill_vectors(channels, y, [&](int64_t c, int64_t n) { return load(a + c, n) * rest + load(b + c, n) * weight; });
  }
}

[[gnu::flatten]] inline void clamp(const float* x, int64_t count, float min, float max, float* y) {
  fill_vectors(count, y, [&](int64_t k, int64_t n) { return clamped(load(x + k, n), min, max); });
}
