// Kernels that combine a row's elements or a window's pixels. Sums that may be long are kept in doubles.

using Doubles = double __attribute__((vector_size(2 * sizeof(Vector))));

// Folds each channel's taps into `start`, and stores what `finish` makes of that. Four vectors at a time share the
// loads of the pointers.
template <class State, class Fold, class Finish>
[[gnu::always_inline]] inline void fold_pixels(const float* const* pixels, int64_t taps, int64_t channels, float* y,
                                               State start, Fold fold, Finish finish) {
  int64_t c = 0;
  for (; c + 4 * lanes <= channels; c += 4 * lanes) {
    State states[] = {start, start, start, start};
    for (int64_t t = 0; t < taps; ++t) {
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v) states[v] = fold(states[v], load(pixels[t] + c + v * lanes));
    }
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) store(y + c + v * lanes, finish(states[v]));
  }
  for (; c < channels; c += lanes) {
    State state = start;
    for (int64_t t = 0; t < taps; ++t) state = fold(state, load(pixels[t] + c, channels - c));
    store(y + c, finish(state), channels - c);
  }
}

[[gnu::flatten]] inline void max_pool(const float* const* pixels, int64_t taps, int64_t channels, float* y) {
  struct Top {
    Vector value;
    Integers nans;
  };
  fold_pixels(
      pixels, taps, channels, y, Top{.value = splat(-INFINITY), .nans = {}},
      [&](Top top, Vector x) {
        return Top{larger(x, top.value), top.nans | (x != x)};  // NOLINT(misc-redundant-expression): finds NaNs.
      },
      [&](Top top) { return from_bits(bits_of(top.value) | reinterpret_cast<Bits>(top.nans)); });
}

[[gnu::flatten]] inline void average_pool(const float* const* pixels, int64_t taps, int64_t channels, float* y) {
  constexpr int64_t most_in_floats = 64;
  if (taps <= most_in_floats)
    return fold_pixels(pixels, taps, channels, y, Vector{}, add,
                       [&](Vector total) { return total / static_cast<float>(taps); });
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

template <class Combine>
[[gnu::always_inline]] inline float reduce_lanes(Vector x, Combine combine) {
  Four parts[lanes / 4];
  write(parts, x);
#pragma GCC unroll 4
  for (int k = 1; k < lanes / 4; ++k) parts[0] = combine(parts[0], parts[k]);
  const Four two = combine(parts[0], __builtin_shufflevector(parts[0], parts[0], 2, 3, 2, 3));
  return combine(two, __builtin_shufflevector(two, two, 1, 1, 1, 1))[0];
}
inline float reduce_lanes(Vector x) {
  return reduce_lanes(x, [](Four a, Four b) { return a + b; });
}

inline void sum_rows(const float* x, int64_t stride, int64_t rows, int64_t columns, float scale, float* y) {
  constexpr int64_t band = 64;  // Summed in floats.
  each_vector(columns, [&](int64_t c, int64_t n) {
    Doubles total{};
    for (int64_t first = 0; first < rows; first += band) {
      Vector even{}, odd{};
      const int64_t end = std::min(rows, first + band);
      for (int64_t i = first; i < end; i += 2) {
        even += load(x + i * stride + c, n);
        if (i + 1 < end) odd += load(x + (i + 1) * stride + c, n);
      }
      total += __builtin_convertvector(even + odd, Doubles);
    }
    store(y + c, __builtin_convertvector(total, Vector) * scale, n);
  });
}

[[gnu::flatten]] inline void norm(const float* x, int64_t count, bool centered, double epsilon, const float* gain,
                                  const float* bias, float* y) {
  const float inverse_count = 1 / static_cast<float>(count);
  Vector sums{}, squares{};
  if (centered) each_vector(count, [&](int64_t k, int64_t n) { sums += load(x + k, n); });
  const float mean = reduce_lanes(sums) * inverse_count;
  each_vector(count, [&](int64_t k, int64_t n) {
    const Vector d = load(x + k, n, mean) - mean;
    squares = multiply_add(d, d, squares);
  });
  const float variance = reduce_lanes(squares) * inverse_count;
  // Floats will do unless the row is long, far from zero, or near either end of their range.
  if (count <= 8192 && variance > 1e-25F && variance < 1e30F && mean * mean < 16 * variance) {
    const float scale = 1 / std::sqrt(variance + static_cast<float>(epsilon));
    return each_vector(count, [&](int64_t k, int64_t n) {
      Vector d = (load(x + k, n) - mean) * scale;
      if (gain) d *= load(gain + k, n);
      store(y + k, bias ? d + load(bias + k, n) : d, n);
    });
  }
  const double size = static_cast<double>(count), center = centered ? sum(x, count) / size : 0;
  const double scale = 1 / std::sqrt(moment<true>(x, count, center) / size + epsilon);
  for (int64_t k = 0; k < count; ++k) y[k] = static_cast<float>((x[k] - center) * scale);
  if (gain) zip<mul>(y, 1, gain, 1, count, y);
  if (bias) zip<add>(y, 1, bias, 1, count, y);
}

// It need not be right if there is a NaN, which then comes out of the exponential and spoils the sum.
inline float largest(const float* x, int64_t count) {
  Vector tops = load(x, count, -INFINITY), others = count > lanes ? load(x + count - lanes) : tops;
  int64_t k = lanes;
  for (; k + 2 * lanes < count; k += 2 * lanes) {
    tops = larger(load(x + k), tops);
    others = larger(load(x + k + lanes), others);
  }
  if (k + lanes < count) tops = larger(load(x + k), tops);
  tops = larger(tops, others);
  return reduce_lanes(tops, [](Four a, Four b) { return a > b ? a : b; });
}

// exp(x) for x <= 0, with no subnormal results to slow down the product that follows.
inline Vector exp_nonpositive(Vector x) { return x < -80 ? Vector{} : normal_exp(x); }

[[gnu::flatten]] inline float exponentials(const float* x, int64_t count, float scale, float* y) {
  const float top = std::max(largest(x, count), -0x1.fffffep127F);
  if (count < lanes) {
    const Vector e = exp_nonpositive((load(x, count, -INFINITY) - top) * scale);
    store(y, e, count);
    return reduce_lanes(e);
  }
  const auto value = [&](int64_t k) { return exp_nonpositive((load(x + k) - top) * scale); };
  const Vector last = value(count - lanes);  // Before it is overwritten.
  const int64_t whole = (count - 1) / lanes * lanes;
  Integers places;
  for (int lane = 0; lane < lanes; ++lane) places[lane] = lane;
  Vector totals = places >= static_cast<int32_t>(whole + lanes - count) ? last : Vector{};
  double earlier = 0;
  int64_t k = 0;
  for (; k + 3 * lanes <= whole; k += 3 * lanes) {
    const Vector first = value(k), second = value(k + lanes), third = value(k + 2 * lanes);
    store(y + k, first);
    store(y + k + lanes, second);
    store(y + k + 2 * lanes, third);
    totals += first + second + third;
    // Now and then, the float totals move into a double.
    if (k % (128 * lanes) == 125 * lanes) {
      earlier += reduce_lanes(totals);
      totals = Vector{};
    }
  }
  for (; k < whole; k += lanes) {
    store(y + k, value(k));
    totals += load(y + k);
  }
  store(y + count - lanes, last);
  return static_cast<float>(earlier + reduce_lanes(totals));
}

inline void log_softmax(const float* x, int64_t count, float* y) {
  const float top = largest(x, count);
  Doubles totals{};
  each_vector(count, [&](int64_t k, int64_t n) {
    const Vector shifted = load(x + k, n, -INFINITY) - top;
    totals += __builtin_convertvector(exp(shifted), Doubles);
    store(y + k, shifted, n);
  });
  double total = 0;
  for (int k = 0; k < lanes; ++k) total += totals[k];
  const auto logarithm = static_cast<float>(std::log(total));
  zip<sub>(y, 1, &logarithm, 0, count, y);
}
