// Kernels that combine a row's elements or a window's pixels. Sums that may be long are kept in doubles.

using Doubles = double __attribute__((vector_size(2 * sizeof(Vector))));

inline void depthwise(const float* const* pixels, int64_t taps, int64_t channels, const float* filter,
                      const float* bias, float* y) {
  for (int64_t c = 0; c < channels; c += lanes) {
    const int64_t left = channels - c;
    Vector total{};
    for (int64_t t = 0; t < taps; ++t)
      total = multiply_add(load(pixels[t] + c, left), load(filter + t * channels + c, left), total);
    store(y + c, bias ? total + load(bias + c, left) : total, left);
  }
}

inline void max_pool(const float* const* pixels, int64_t taps, int64_t channels, float* y) {
  for (int64_t c = 0; c < channels; c += lanes) {
    Vector top = splat(-INFINITY);
    for (int64_t t = 0; t < taps; ++t) top = maximum(top, load(pixels[t] + c, channels - c));
    store(y + c, top, channels - c);
  }
}

inline void average_pool(const float* const* pixels, int64_t taps, int64_t channels, float* y) {
  for (int64_t c = 0; c < channels; c += lanes) {
    Doubles total{};
    for (int64_t t = 0; t < taps; ++t) total += __builtin_convertvector(load(pixels[t] + c, channels - c), Doubles);
    store(y + c, __builtin_convertvector(total / static_cast<double>(taps), Vector), channels - c);
  }
}

// Of x - center, or of its square. The separate totals let the compiler use vectors.
template <bool squared>
double moment(const float* x, int64_t count, double center) {
  double totals[8] = {}, total = 0;
  int64_t k = 0;
  for (; k + 8 <= count; k += 8)
#pragma GCC unroll 8
    for (int j = 0; j < 8; ++j) totals[j] += (x[k + j] - center) * (squared ? x[k + j] - center : 1);
  for (; k < count; ++k) total += (x[k] - center) * (squared ? x[k] - center : 1);
  for (const double part : totals) total += part;
  return total;
}

inline double sum(const float* x, int64_t count) { return moment<false>(x, count, 0); }

inline void norm(const float* x, int64_t count, bool centered, double epsilon, const float* gain, const float* bias,
                 float* y) {
  const double size = static_cast<double>(count), mean = centered ? sum(x, count) / size : 0;
  const double scale = 1 / std::sqrt(moment<true>(x, count, mean) / size + epsilon);
  for (int64_t k = 0; k < count; ++k) y[k] = static_cast<float>((x[k] - mean) * scale);
  if (gain) zip<mul>(y, 1, gain, 1, count, y);
  if (bias) zip<add>(y, 1, bias, 1, count, y);
}

inline bool softmax(const float* x, int64_t count, bool log, float* y) {
  Vector tops = splat(-INFINITY);
  for (int64_t k = 0; k < count; k += lanes) tops = maximum(tops, load(x + k, count - k, -INFINITY));
  Vector top = tops;
  for (int k = 0; k < lanes; ++k) top = maximum(top, splat(tops[k]));
  Doubles totals{};
  for (int64_t k = 0; k < count; k += lanes) {
    const Vector shifted = load(x + k, count - k, -INFINITY) - top, e = exp(shifted);
    totals += __builtin_convertvector(e, Doubles);
    store(y + k, log ? shifted : e, count - k);
  }
  double total = 0;
  for (int k = 0; k < lanes; ++k) total += totals[k];
  const auto operand = static_cast<float>(log ? std::log(total) : total);
  (log ? zip<sub> : zip<div>)(y, 1, &operand, 0, count, y);
  return top[0] != -INFINITY;
}
