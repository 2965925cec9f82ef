// Products with 4-bit weights. A lane of QuadSums adds up products of four unsigned bytes by four signed ones. Without
// VNNI it is two 16-bit sums, each of which takes half of a group's products, at most 16 * 255 * 8, so it is exact.
// Every tile then does the same with floats, so no result depends on which one it fell to.

constexpr int64_t int4_tile_height = 5;

inline Octets splat_four_bytes(const char* from) { return Octets(splat(read<float>(from))); }

// One row by panel `index` and others that are `apart` from each other: one core fetches several streams from main
// memory much faster than one. A group's sums start from its entry in `starts`, which takes away the weights' 8.
template <Format format, int streams>
[[gnu::flatten]] void int4_row(const Gemm& g, int64_t row, int64_t index, int64_t apart, const char* starts) {
  const char *a = static_cast<const char*>(g.a) + row * g.a_stride,
             *panel = static_cast<const char*>(g.panels) + index * g.panel_bytes, *b = panel + sizeof(Vector[2]);
  const int64_t gap = apart * g.panel_bytes;
  Vector totals[streams][2] = {};
  for (const char* end = a + g.k; a != end; a += int4_group, b += Group<format>::bytes, starts += 4)
    for (int s = 0; s < streams; ++s) {
      const Group<format> group{b + s * gap};
#pragma GCC unroll 10
      for (int64_t line = 0; line < group.bytes; line += 64) __builtin_prefetch(group.first + 1024 + line, 0, 0);
      QuadSums sums[2] = {QuadSums(splat_four_bytes(starts)), QuadSums(splat_four_bytes(starts))};
#pragma GCC unroll 16
      for (int k = 0; k < 16; ++k)
        sums[k % 2] = add_quad_products(sums[k % 2], splat_four_bytes(a + k / 2 * 4), group.quads(k / 2, k % 2));
#pragma GCC unroll 2
      for (int v = 0; v < 2; ++v)
        totals[s][v] = multiply_add(as_floats(quad_totals(sums[v])), group.scales(v), totals[s][v]);
    }
  for (int s = 0; s < streams; ++s)
    store_int4_row(g, row, (index + s * apart) * panel_width, panel + s * gap, totals[s]);
}

template <Format format>
void int4_rows(const Gemm& g, char* scratch) {
  constexpr int streams = 3;
  const int64_t groups = g.k / int4_group, panels = (g.n + panel_width - 1) / panel_width, apart = panels / streams;
  for (int64_t at = 0; at < g.m * groups; ++at) {
    const char* activations = static_cast<const char*>(g.a) + at / groups * g.a_stride + at % groups * int4_group;
    QuadSums sums{};
#pragma GCC unroll 8
    for (int step = 0; step < 8; ++step)
      sums = add_quad_products(sums, splat_four_bytes(activations + 4 * step), Octets{} - 8);
    write(scratch + 4 * at, Integers(sums)[0]);
  }
  for (int64_t index = 0; index < apart; ++index)
    for (int64_t row = 0; row < g.m; ++row) int4_row<format, streams>(g, row, index, apart, scratch + 4 * row * groups);
  for (int64_t index = apart * streams; index < panels; ++index)
    for (int64_t row = 0; row < g.m; ++row) int4_row<format, 1>(g, row, index, 0, scratch + 4 * row * groups);
}

// For many rows, each group becomes its scales as f32, and then signed bytes [8, panel_width, 4].
template <Format format>
[[gnu::flatten]] void unpack_groups(const char* b, int64_t count, char* to) {
  for (; count > 0; --count, b += Group<format>::bytes) {
    const Group<format> group{b};
    for (int v = 0; v < 2; ++v, to += sizeof(Vector)) write(to, group.scales(v));
#pragma GCC unroll 16
    for (int k = 0; k < 16; ++k, to += sizeof(Vector)) write(to, group.quads(k / 2, k % 2) - 8);
  }
}

// `height` rows from `row`, by the unpacked groups at `b`. At each it prefetches one more line from `next` on.
template <int height>
[[gnu::flatten]] void int4_tile(const Gemm& g, int64_t row, int64_t column, const char* panel, const char* b,
                                const char* next) {
  Vector totals[height][2] = {};
  const int64_t stride = g.a_stride;
  const char *upper = static_cast<const char*>(g.a) + row * stride, *lower = upper + (height > 3 ? 3 * stride : 0);
  // The lines of the result arrive while the sums are worked out.
#pragma GCC unroll 6
  for (int i = 0; i < height; ++i) {
    __builtin_prefetch(g.c + (row + i) * g.c_stride + column);
    if (g.epilogue.addend) __builtin_prefetch(g.epilogue.addend + (row + i) * g.c_stride + column);
  }
  for (const char* end = upper + g.k; upper != end;
       upper += int4_group, lower += int4_group, b += sizeof(Vector[18]), next += 64) {
    __builtin_prefetch(next, 0, 2);
    asm("" : "+m"(totals));  // The registers are for the integers.
    QuadSums sums[height][2];
#pragma GCC unroll 8
    for (int step = 0; step < 8; ++step) {
      const char* quads = b + (step + 1) * sizeof(Vector[2]);
      const Octets weights[2] = {read<Octets>(quads), read<Octets>(quads + sizeof(Vector))};
#pragma GCC unroll 6
      for (int i = 0; i < height; ++i) {
        const Octets x = splat_four_bytes((i < 3 ? upper : lower) + i % 3 * stride + 4 * step);
#pragma GCC unroll 2
        for (int v = 0; v < 2; ++v)
          sums[i][v] = step == 0 ? quad_products(x, weights[v]) : add_quad_products(sums[i][v], x, weights[v]);
      }
    }
#pragma GCC unroll 12
    for (int k = 0; k < 2 * height; ++k) {
      Vector& total = totals[k / 2][k % 2];
      total = multiply_add(as_floats(quad_totals(sums[k / 2][k % 2])), read<Vector>(b + k % 2 * sizeof(Vector)), total);
    }
  }
  const Gemm copy = g;  // So that no store seems to change it.
#pragma GCC unroll 6
  for (int i = 0; i < height; ++i) store_int4_row(copy, row + i, column, panel, totals[i]);
}

template <Format format>
void int4_panels(const Gemm& g, char* scratch) {
  if (g.m < 3) return int4_rows<format>(g, scratch);
  constexpr decltype(&int4_tile<3>) by_height[] = {int4_tile<3>, int4_tile<4>, int4_tile<5>};
  const int64_t groups = g.k / int4_group, count = (g.m + int4_tile_height - 1) / int4_tile_height;
  const char* panel = static_cast<const char*>(g.panels);
  for (int64_t column = 0; column < g.n; column += panel_width, panel += g.panel_bytes) {
    unpack_groups<format>(panel + sizeof(Vector[2]), groups, scratch);
    // Heights differ by one at most, so none is under 3.
    for (int64_t t = 0, row = 0, low = g.m / count, higher = g.m % count; t < count; ++t) {
      const int64_t height = low + (t < higher), prefetched = t * groups * 64;
      by_height[height - 3](g, row, column, panel, scratch,
                            prefetched < g.panel_bytes ? panel + g.panel_bytes + prefetched : scratch);
      row += height;
    }
  }
}

inline void int4_gemm(const Gemm& g, Format scales, void* scratch) {
  (scales == Format::f32 ? int4_panels<Format::f32> : int4_panels<Format::bf16>)(g, static_cast<char*>(scratch));
}
