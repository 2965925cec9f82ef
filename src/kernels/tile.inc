// What every set's GEMM micro-kernels have in common: a panel's width, and the way from a tile's sums to the result.

constexpr int64_t tile_height = 6, panel_width = 2 * lanes;

[[gnu::noinline]] inline void store_partial_tile(const Vector* sums, int height, int vectors, const Gemm& g,
                                                 int64_t row, int64_t column) {
  const int64_t end = std::min(g.n, column + vectors * lanes);
  for (int64_t i = row; i < row + height; ++i, sums += vectors)
    for (int64_t j = column, v = 0; j < end; j += lanes, ++v)
      if (g.requantization.y)
        store_result(sums[v], g.epilogue, j, g.requantization, i * g.c_stride + j, g.n - j);
      else
        store_result(sums[v], g.epilogue, j, g.c, i * g.c_stride + j, g.n - j);
}

// Calls use(a row's sums, its place) for one row after another. Left to itself, the compiler would work out every
// address first and start on all rows at once, and run out of registers.
template <int height, class Sums, class T, class Use>
[[gnu::always_inline]] inline void each_row(Sums& sums, T* place, int64_t stride, Use use) {
#pragma GCC unroll 12
  for (int i = 0; i < height; ++i) {
    asm volatile("" : "+r"(place));
    use(sums[i], place);
    if (i + 1 < height) place += stride;
  }
}

// Stores the first `height` rows of sums. If `integers`, they hold the bits of those: g++ keeps only one type in
// registers.
template <bool integers, int height, int rows, int vectors>
[[gnu::always_inline]] inline void store_tile(Vector (&sums)[rows][vectors], const Gemm& g, int64_t row,
                                              int64_t column) {
  const auto each = [&](auto change) __attribute__((always_inline)) {
#pragma GCC unroll 24
    for (int k = 0; k < height * vectors; ++k) change(sums[k / vectors][k % vectors], k / vectors, k % vectors * lanes);
  };
  if constexpr (integers) {
    each([](Vector& y, int, int64_t) { y = as_floats(reinterpret_cast<Integers>(y)); });
    if (g.row_scales) each([&](Vector& y, int i, int64_t) { y *= g.row_scales[row + i]; });
  }
  const Epilogue& f = g.epilogue;
  float* const c = g.c;
  const int64_t c_stride = g.c_stride, at = row * c_stride + column;
  if (g.n - column < vectors * lanes) {
    Vector results[height * vectors];
    each([&](Vector& y, int i, int64_t j) { results[i * vectors + j / lanes] = y; });
    return store_partial_tile(results, height, vectors, g, row, column);
  }
  if (f.scales) each([&](Vector& y, int, int64_t j) { y *= load(f.scales + column + j); });
  if (f.bias) each([&](Vector& y, int, int64_t j) { y += load(f.bias + column + j); });
  if (integers && g.requantization.y) {
    const Requantization& r = g.requantization;
    if (r.inner_scale != 0) each([&](Vector& y, int, int64_t) { y = quantize_lanes(y, r.inner) * r.inner_scale; });
    if (r.addend)
      each_row<height>(sums, r.addend + at, c_stride,
                       [&](Vector* y, const int8_t* addend) __attribute__((always_inline)) {
#pragma GCC unroll 4
                         for (int v = 0; v < vectors; ++v)
                           y[v] += load_quantized(addend + v * lanes, r.addend_zero_point) * r.addend_scale;
                       });
    return each_row<height>(sums, r.y + at, c_stride,
                            [&, output = r.output, zero = r.zero_point](const auto& y, int8_t* to)
                                __attribute__((always_inline)) { store_quantized(to, y, output, zero); });
  }
  if (f.addend)
    each_row<height>(sums, f.addend + at, c_stride, [&](Vector* y, const float* addend) __attribute__((always_inline)) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) y[v] += load(addend + v * lanes);
    });
  if (f.min > -INFINITY || f.max < INFINITY) each([&](Vector& y, int, int64_t) { y = clamped(y, f.min, f.max); });
  each_row<height>(sums, c + at, c_stride, [&](const Vector* y, float* to) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) store(to + v * lanes, y[v]);
  });
}
