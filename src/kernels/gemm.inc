// The GEMM micro-kernels, but for Arm's. A usual tile's 12 sums, a row of its panel and an element of `a` fit in 16
// registers.

// With AVX-512's 32 registers, twice the rows share each read of a panel, which the L2 cache is slow to supply.
constexpr int64_t tall_height = lanes == 16 ? 2 * tile_height : tile_height;

// What four bytes of `a` hold: one float, two shorts or four bytes.
enum class Operands : uint8_t { f32, i16, u8 };
constexpr int64_t panel_row_bytes(Operands kind) { return panel_width * (kind == Operands::i16 ? 2 : 4); }

// `height` rows from `row`, and the panel that starts at `column`. At each step it prefetches `ahead` more bytes of the
// next panel: weights come from main memory, too slowly unless they are prefetched.
template <Operands kind, int height, int vectors>
[[gnu::flatten]] void tile(const Gemm& g, int64_t row, int64_t column, const char* b, const char* next, int64_t ahead) {
  Vector sums[height][vectors] = {};
  const int64_t stride = g.a_stride * 4;
  // The lines of the result arrive while the sums are worked out.
#pragma GCC unroll 12
  for (int i = 0; i < height; ++i) {
    const int64_t last = (row + i) * g.c_stride + column + vectors * lanes - 1;
    if (kind != Operands::f32 && g.requantization.y) {
      __builtin_prefetch(g.requantization.y + last);
      if (g.requantization.addend) __builtin_prefetch(g.requantization.addend + last);
      continue;
    }
    __builtin_prefetch(g.c + last);
    if (g.epilogue.addend) __builtin_prefetch(g.epilogue.addend + last);
  }
  const char *upper = static_cast<const char*>(g.a) + row * stride, *lower = upper + (height > 3 ? 3 * stride : 0);
  constexpr int64_t row_bytes = panel_row_bytes(kind);
  if constexpr (kind == Operands::u8) {
#pragma GCC unroll 24
    for (int k = 0; k < height * vectors; ++k)
      sums[k / vectors][k % vectors] = from_bits(read<Bits>(b + k % vectors * sizeof(Vector)) *
                                                 static_cast<uint32_t>(-g.row_zeros[row + k / vectors]));
    b += row_bytes;
  }
#pragma GCC unroll 2
  for (const char* end = upper + g.k * 4; upper != end; upper += 4, lower += 4, b += row_bytes, next += ahead) {
    __builtin_prefetch(next, 0, 2);
    std::conditional_t<kind == Operands::i16, Shorts, Vector> weights[vectors];
#pragma GCC unroll 2
    for (int v = 0; v < vectors; ++v)
      if constexpr (kind == Operands::i16)
        weights[v] = load_pairs(reinterpret_cast<const int8_t*>(b) + v * 2 * lanes);
      else
        weights[v] = read<Vector>(b + v * sizeof(Vector));
#pragma GCC unroll 12
    for (int i = 0; i < height; ++i) {
      const Vector x = splat(read<float>((i % 6 < 3 ? upper : lower) + (i % 3 + i / 6 * 6) * stride));
#pragma GCC unroll 2
      for (int v = 0; v < vectors; ++v)
        if constexpr (kind == Operands::i16)
          sums[i][v] = add_pairs(sums[i][v], reinterpret_cast<Shorts>(x), weights[v]);
        else if constexpr (kind == Operands::u8)
          sums[i][v] = add_fours(sums[i][v], x, weights[v]);  // Only where the instruction set has defined it.
        else
          sums[i][v] = multiply_add(x, weights[v], sums[i][v]);
    }
  }
  store_tile<kind != Operands::f32, height>(sums, g, row, column);
}

template <Operands kind, int vectors>
constexpr decltype(&tile<kind, 1, 1>) tiles[tile_height] = {tile<kind, 1, vectors>, tile<kind, 2, vectors>,
                                                            tile<kind, 3, vectors>, tile<kind, 4, vectors>,
                                                            tile<kind, 5, vectors>, tile<kind, 6, vectors>};

// Low tiles wait on their own sums, so the last two share what is left.
constexpr int64_t next_height(int64_t rows_left, int64_t tallest) {
  constexpr int64_t low = 4;
  if (rows_left == tallest || rows_left >= tallest + low) return tallest;
  return rows_left > tile_height && rows_left < tile_height + low ? low : std::min(rows_left, tile_height);
}

constexpr int64_t tiles_in(int64_t rows) { return (rows + tile_height - 1) / tile_height; }

template <Operands kind>
void gemm(const Gemm& g) {
  constexpr int64_t tallest = kind == Operands::i16 ? tile_height : tall_height;
  // Each usual tile prefetches an equal share of the next panel, and a tall one for two.
  const int64_t count = tiles_in(g.m), share = count > 0 ? (panel_row_bytes(kind) + count - 1) / count : 0;
  const char* b = static_cast<const char*>(g.panels);
  for (int64_t column = 0; column < g.n; column += panel_width, b += g.panel_bytes) {
    const bool wide = g.n - column > lanes;
    const auto* usual = wide ? tiles<kind, 2> : tiles<kind, 1>;
    for (int64_t row = 0; row < g.m;) {
      const int64_t height = next_height(g.m - row, wide ? tallest : tile_height);
      const char* next = count > 1 ? b + g.panel_bytes + tiles_in(row) * share * g.k : b + 2048;
      const auto run = height > tile_height ? tile<kind, tallest, 2> : usual[height - 1];
      run(g, row, column, b, next, tiles_in(height) * share);
      row += height;
    }
  }
}
