// Products with 4-bit weights. A 16-bit sum takes half of a group's products, at most 16 * 255 * 8, so it is exact.
// Every tile then does the same with floats, so no result depends on which one it fell to.

constexpr int64_t nibble_height = 5, packed_height = 2;

// A group's weights as a panel has them, or as signed bytes [8, panel_width, 4] after scales of f32.
template <Format format, bool packed>
struct Group {
  static constexpr int64_t scale_bytes = format == Format::f32 ? 4 : 2,
                           bytes = panel_width * (scale_bytes + nibble_group / (packed ? 2 : 1));
  Vector scales(int v) const { return load_floats<format>(first + v * lanes * scale_bytes); }
  // Four weights of each column.
  Octets quads(int step, int v) const {
    const auto both =
        read<Octets>(first + panel_width * (scale_bytes + (packed ? step / 2 : step) * 4) + v * lanes * 4);
    if constexpr (packed) return (Octets(Bits(both) >> step % 2 * 4) & 15) - 8;
    return both;
  }
  const char* first;
};

// `height` rows from `row`, by the groups at `b`. If they are not the panel's own, it asks for a line from `next` on at
// each.
template <Format format, bool packed, int height>
[[gnu::flatten]] void nibble_tile(const Gemm& g, int64_t row, int64_t column, const char* panel, const char* b,
                                  const char* next) {
  using Weights = Group<format, packed>;
  Vector totals[height][2] = {};
  const int64_t stride = g.a_stride;
  const char *upper = static_cast<const char*>(g.a) + row * stride, *lower = upper + (height > 3 ? 3 * stride : 0);
  const auto row_at = [&](int i) { return (i < 3 ? upper : lower) + i % 3 * stride; };
  for (const char* end = upper + g.k; upper != end;
       upper += nibble_group, lower += nibble_group, b += Weights::bytes, next += 64) {
    if constexpr (packed) {
#pragma GCC unroll 10
      for (int64_t line = 0; line < Weights::bytes; line += 64) __builtin_prefetch(b + 2048 + line, 0, 0);
    } else {
      __builtin_prefetch(next, 0, 2);
      // The registers are for the integers.
      asm("" : "+m"(totals));
    }
    const Weights group{b};
    Shorts sums[height][2];
#pragma GCC unroll 8
    for (int step = 0; step < 8; ++step) {
      const Octets weights[2] = {group.quads(step, 0), group.quads(step, 1)};
#pragma GCC unroll 6
      for (int i = 0; i < height; ++i) {
        const auto x = Octets(splat(read<float>(row_at(i) + 4 * step)));
#pragma GCC unroll 2
        for (int v = 0; v < 2; ++v)
          sums[i][v] = step == 0 ? byte_pairs(x, weights[v]) : add_byte_pairs(sums[i][v], x, weights[v]);
      }
    }
#pragma GCC unroll 12
    for (int k = 0; k < 2 * height; ++k) {
      Vector& total = totals[k / 2][k % 2];
      total = multiply_add(as_floats(join_pairs(sums[k / 2][k % 2])), group.scales(k % 2), total);
    }
  }
  const Finish f = g.finish;
  const int64_t left = g.n - column;
#pragma GCC unroll 6
  for (int i = 0; i < height; ++i) {
    const auto [scale, least] = read<RowScale>(row_at(i));
#pragma GCC unroll 2
    for (int v = 0; v < 2; ++v)
      totals[i][v] = multiply_add(splat(least), read<Vector>(panel + v * sizeof(Vector)), totals[i][v]) * scale;
  }
  if (left < panel_width) {
    Vector results[height * 2];
    std::memcpy(results, totals, sizeof results);
    for (int i = 0; i < height; ++i) finish_part(results + 2 * i, 1, left > lanes ? 2 : 1, g, row + i, column);
    return;
  }
  float* const c = g.c;
  const int64_t c_stride = g.c_stride;
#pragma GCC unroll 12
  for (int k = 0; k < 2 * height; ++k) {
    const int64_t j = column + k % 2 * lanes;
    finish(totals[k / 2][k % 2], f, j, c, (row + k / 2) * c_stride + j);
  }
}

template <Format format>
[[gnu::flatten]] void unpack_groups(const char* b, int64_t count, char* to) {
  for (; count > 0; --count, b += Group<format, true>::bytes) {
    const Group<format, true> group{b};
    for (int v = 0; v < 2; ++v, to += sizeof(Vector)) write(to, group.scales(v));
#pragma GCC unroll 16
    for (int k = 0; k < 16; ++k, to += sizeof(Vector)) write(to, group.quads(k / 2, k % 2));
  }
}

template <Format format>
void nibble_panels(const Gemm& g, char* scratch) {
  constexpr decltype(&nibble_tile<format, true, 1>) tall[] = {
      nibble_tile<Format::f32, false, 3>, nibble_tile<Format::f32, false, 4>, nibble_tile<Format::f32, false, 5>};
  const int64_t groups = g.k / nibble_group, count = (g.m + nibble_height - 1) / nibble_height;
  const char* panel = static_cast<const char*>(g.panels);
  for (int64_t column = 0; column < g.n && g.m > 0; column += panel_width, panel += g.panel_bytes) {
    const char* b = panel + panel_width * sizeof(float);
    if (g.m <= packed_height) {
      (g.m == 1 ? nibble_tile<format, true, 1> : nibble_tile<format, true, 2>)(g, 0, column, panel, b, b);
      continue;
    }
    unpack_groups<format>(b, groups, scratch);
    // Heights differ by one at most, so none is under 3.
    for (int64_t t = 0, row = 0, low = g.m / count, higher = g.m % count; t < count; ++t) {
      const int64_t height = low + (t < higher), asked = t * groups * 64;
      tall[height - 3](g, row, column, panel, scratch, asked < g.panel_bytes ? panel + g.panel_bytes + asked : scratch);
      row += height;
    }
  }
}

inline void nibble_gemm(const Gemm& g, Format scales, void* scratch) {
  (scales == Format::f32 ? nibble_panels<Format::f32> : nibble_panels<Format::bf16>)(g, static_cast<char*>(scratch));
}
