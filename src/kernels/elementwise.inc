// Functions of one position. All keep NaNs. The polynomials are fits of least relative error.

using Bits = uint32_t __attribute__((vector_size(sizeof(Vector))));
inline Bits bits_of(Vector x) { return reinterpret_cast<Bits>(x); }
inline Vector from_bits(Bits x) { return reinterpret_cast<Vector>(x); }

inline Vector add(Vector a, Vector b) { return a + b; }
inline Vector sub(Vector a, Vector b) { return a - b; }
inline Vector mul(Vector a, Vector b) { return a * b; }
inline Vector div(Vector a, Vector b) { return a / b; }
// NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself.
inline Vector minimum(Vector a, Vector b) { return ((a < b) | (a != a)) ? a : b; }
inline Vector maximum(Vector a, Vector b) { return ((a > b) | (a != a)) ? a : b; }
// NOLINTEND(misc-redundant-expression)
inline Vector abs(Vector x) { return from_bits(bits_of(x) & 0x7fffffffU); }
inline Vector clamped(Vector x, float min, float max) {
  x = x < min ? splat(min) : x;
  return x > max ? splat(max) : x;
}

// The highest power comes first.
template <class... Rest>
inline Vector polynomial(Vector x, float first, Rest... rest) {
  Vector y = splat(first);
  ((y = multiply_add(y, x, splat(rest))), ...);
  return y;
}

// exp(x + low), for x in [-104, 89] and a small `low`, as 2^n * exp(r) with |r| <= log(2) / 2.
inline Vector exp_of_sum(Vector x, Vector low) {
  // Adding this rounds to an integer, and leaves n + 254 in the low bits.
  const Vector rounder = splat(0x1.8p23F + 254);
  const Vector rounded = multiply_add(x + low, splat(1.44269504F), rounder), n = rounded - rounder;
  // log(2) comes in two parts, the first so short that its product is exact.
  const Vector r = multiply_add(n, splat(2.12194440e-4F), multiply_add(n, splat(-0.693359375F), x) + low);
  const Vector y =
      multiply_add(r * r, polynomial(r, 0.00138142775F, 0.00836878962F, 0.0416683974F, 0.1666652F, 0.499999934F), r) +
      1;
  // 2^n itself may be out of range, but its halves are not.
  const Bits both = bits_of(rounded) & 0x1ffU, half = both >> 1;
  return y * from_bits(half << 23) * from_bits((both - half) << 23);
}
inline Vector exp(Vector x) { return exp_of_sum(clamped(x, -104, 89), Vector{}); }

inline Vector sigmoid(Vector x) {
  const Vector e = exp(-abs(x));
  return (x < 0 ? e : splat(1)) / (e + 1);
}

inline Vector tanh(Vector x) {
  const Vector a = abs(x), square = x * x;
  const Vector near = multiply_add(
      a * square, polynomial(square, -0.00570504621F, 0.0206391546F, -0.05373974F, 0.133314425F, -0.33333282F), a);
  const Vector y = a < 0.625F ? near : 1 - 2 / (exp(a + a) + 1);
  return from_bits(bits_of(y) | (bits_of(x) & 0x80000000U));
}

// The normal distribution's tail beyond a is exp(-a^2 / 2) times a smooth function of 1 / (a + 3).
inline Vector gelu(Vector x) {
  const Vector a = clamped(abs(x), 0, 14.4F), t = 1 / (a + 3);
  // exp() would magnify the rounding of a^2, but the square of a's first 12 bits is exact.
  const Vector high = from_bits(bits_of(a) & 0xfffff000U);
  const Vector bell = exp_of_sum(high * high * -0.5F, (high - a) * (high + a) * 0.5F);
  const Vector tail = t *
                      polynomial(a * t, -0.0675265196F, 0.155048933F, -0.00118391996F, -0.116303186F, -0.255394033F,
                                 0.205464044F, 1.06925344F, -2.09049043F, 1.50000008F) *
                      bell;
  return x * (x < 0 ? tail : 1 - tail);
}

inline Vector gelu_tanh(Vector x) { return x * sigmoid(x * polynomial(x * x, 0.0713548163F, 1.59576912F)); }
inline Vector silu(Vector x) { return x * sigmoid(x); }
inline Vector hardsigmoid(Vector x) { return clamped(x + 3, 0, 6) / 6; }
inline Vector hardswish(Vector x) { return x * hardsigmoid(x); }

template <Vector (*fn)(Vector)>
void map(const float* x, int64_t count, float* y) {
  for (int64_t k = 0; k < count; k += lanes) store(y + k, fn(load(x + k, count - k)), count - k);
}

template <Vector (*fn)(Vector, Vector)>
void zip(const float* a, int64_t a_step, const float* b, int64_t b_step, int64_t count, float* y) {
  for (int64_t k = 0; k < count; k += lanes) {
    const int64_t left = count - k;
    store(y + k, fn(a_step ? load(a + k, left) : splat(*a), b_step ? load(b + k, left) : splat(*b)), left);
  }
}

inline void clamp(const float* x, int64_t count, float min, float max, float* y) {
  for (int64_t k = 0; k < count; k += lanes) store(y + k, clamped(load(x + k, count - k), min, max), count - k);
}
