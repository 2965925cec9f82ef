// A tile's 12 sums, a row of its panel and an element of `a` fit in 16 registers.
constexpr int64_t tile_height = 6, panel_width = 2 * lanes;
// This much of a panel stays in the first-level cache while the rows of `a` pass over it.
constexpr int64_t block_depth = 256;

inline void transpose(const float* x, int64_t x_stride, int64_t rows, int64_t columns, float* y, int64_t y_stride) {
  using Four = float __attribute__((vector_size(16), aligned(4), may_alias));
  const int64_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
  // Bands of 16 rows fill whole cache lines of `y`.
  for (int64_t band = 0; band < whole_rows; band += 16)
    for (int64_t j = 0; j < whole_columns; j += 4)
      for (int64_t i = band; i < std::min(band + 16, whole_rows); i += 4) {
        const float* from = x + i * x_stride + j;
        float* to = y + j * y_stride + i;
        const Four a = *reinterpret_cast<const Four*>(from), b = *reinterpret_cast<const Four*>(from + x_stride),
                   c = *reinterpret_cast<const Four*>(from + 2 * x_stride),
                   d = *reinterpret_cast<const Four*>(from + 3 * x_stride);
        const Four ab0 = __builtin_shufflevector(a, b, 0, 4, 1, 5), ab1 = __builtin_shufflevector(a, b, 2, 6, 3, 7),
                   cd0 = __builtin_shufflevector(c, d, 0, 4, 1, 5), cd1 = __builtin_shufflevector(c, d, 2, 6, 3, 7);
        *reinterpret_cast<Four*>(to) = __builtin_shufflevector(ab0, cd0, 0, 1, 4, 5);
        *reinterpret_cast<Four*>(to + y_stride) = __builtin_shufflevector(ab0, cd0, 2, 3, 6, 7);
        *reinterpret_cast<Four*>(to + 2 * y_stride) = __builtin_shufflevector(ab1, cd1, 0, 1, 4, 5);
        *reinterpret_cast<Four*>(to + 3 * y_stride) = __builtin_shufflevector(ab1, cd1, 2, 3, 6, 7);
      }
  for (int64_t i = 0; i < rows; ++i)
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j) y[j * y_stride + i] = x[i * x_stride + j];
}

inline void pack(const float* b, int64_t stride, bool transposed, int64_t k, int64_t n, float* panels) {
  for (int64_t j = 0; j < n; j += panel_width, panels += k * panel_width) {
    const int64_t width = std::min(panel_width, n - j);
    if (width < panel_width) std::fill_n(panels, k * panel_width, 0.0F);
    if (transposed)
      transpose(b + j * stride, stride, width, k, panels, panel_width);
    else
      for (int64_t p = 0; p < k; ++p) std::copy_n(b + p * stride + j, width, panels + p * panel_width);
  }
}

// One panel's worth of columns. The bias of row i is at g.bias + i * bias_stride.
template <int height>
void tile(const Gemm& g, int64_t bias_stride) {
  Vector left[height] = {}, right[height] = {};
  const float* b = g.panels;
#pragma GCC unroll 2
  for (const float* a = g.a; a != g.a + g.k; ++a, b += panel_width) {
    const Vector b_left = load(b), b_right = load(b + lanes);
    // Weights come from main memory, too slowly unless they are asked for early.
    __builtin_prefetch(b + 32 * panel_width);
#pragma GCC unroll 6
    for (int i = 0; i < height; ++i) {
      const Vector x = splat(a[i * g.a_stride]);
      left[i] = multiply_add(x, b_left, left[i]);
      right[i] = multiply_add(x, b_right, right[i]);
    }
  }
  const int64_t n = g.n;
#pragma GCC unroll 6
  for (int i = 0; i < height; ++i) {
    float* c = g.c + i * g.c_stride;
    const float* bias = g.bias ? g.bias + i * bias_stride : nullptr;
    store(c, bias ? left[i] + load(bias, n) : left[i], n);
    if (n > lanes) store(c + lanes, bias ? right[i] + load(bias + lanes, n - lanes) : right[i], n - lanes);
  }
}

inline void gemm(const Gemm& g) {
  static constexpr decltype(&tile<1>) tiles[tile_height] = {tile<1>, tile<2>, tile<3>, tile<4>, tile<5>, tile<6>};
  for (int64_t j = 0; j < g.n; j += panel_width)
    for (int64_t p = 0; p < g.k; p += block_depth)
      for (int64_t i = 0; i < g.m; i += tile_height) {
        Gemm part = g;
        part.n = std::min(panel_width, g.n - j);
        part.k = std::min(block_depth, g.k - p);
        part.a += i * g.a_stride + p;
        part.panels += j * g.k + p * panel_width;
        part.c += i * g.c_stride + j;
        // Later blocks add to what the earlier ones left.
        part.bias = p > 0 ? part.c : g.bias ? g.bias + j : nullptr;
        tiles[std::min(tile_height, g.m - i) - 1](part, p > 0 ? g.c_stride : 0);
      }
}
