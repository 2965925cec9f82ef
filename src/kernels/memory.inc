// Loads and stores of whole and partial vectors, and the last step of a layer.

[[gnu::noinline]] inline Vector load_part(const float* from, int64_t count, float fill) {
  float part[lanes];
  for (int64_t k = 0; k < lanes; ++k) part[k] = k < count ? from[k] : fill;
  return read<Vector>(part);
}
[[gnu::noinline]] inline void store_part(float* to, Vector x, int64_t count) {
  float part[lanes];
  write(part, x);
#pragma GCC unroll 16
  for (int64_t k = 0; k < lanes; ++k)
    if (k < count) to[k] = part[k];
}

// The first `count` lanes, or all if there are fewer. The rest load as `fill`.
[[gnu::always_inline]] inline Vector load(const float* from, int64_t count = lanes, float fill = 0) {
  return count >= lanes ? read<Vector>(from) : load_part(from, count, fill);
}
[[gnu::always_inline]] inline void store(float* to, Vector x, int64_t count = lanes) {
  count >= lanes ? write(to, x) : store_part(to, x, count);
}

[[gnu::always_inline]] inline Vector clamped(Vector x, float min, float max) {
  const Vector low = splat(min), high = splat(max);
  x = low > x ? low : x;
  return high < x ? high : x;
}

// Finishes and stores the sums of columns from `column` on, whose place in the result is `at`.
[[gnu::always_inline]] inline void finish(Vector sums, const Finish& f, int64_t column, float* y, int64_t at,
                                          int64_t count = lanes) {
  if (f.scales) sums *= load(f.scales + column, count);
  if (f.bias) sums += load(f.bias + column, count);
  if (f.addend) sums += load(f.addend + at, count);
  store(y + at, clamped(sums, f.min, f.max), count);
}
