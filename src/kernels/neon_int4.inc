// Products with 4-bit weights, by SDOT or SMMLA. A weight is used in the high half of a byte, so sums are 16 times too
// large until they become floats. A group's sum is exact, so no result depends on which kernel it fell to.

constexpr int unpacked_tile_height = 4;

inline Vector group_sum(Vector sums) { return vcvtq_n_f32_s32(int32x4_t(sums), 4); }

// Weights 8p to 8p + 3 of four columns, and the next four of each.
template <Format format>
[[gnu::always_inline]] inline std::pair<Vector, Vector> signed_quads(const Group<format>& group, int p, int v) {
  const auto both = read<Octets>(group.packed(p, v));
  return {Vector(vshlq_n_u8(both, 4)), Vector(both & 0xf0)};
}

// Rows this few are as slow as their weights are to fetch, and take them as they are packed.
template <Format format>
[[gnu::flatten]] void packed_row(const Gemm& g, int64_t row, int64_t column, const char* panel) {
  const char *a = static_cast<const char*>(g.a) + row * g.a_stride, *b = panel + sizeof(Vector[2]);
  Vector totals[2] = {};
  for (const char* end = a + g.k; a != end; a += int4_group, b += Group<format>::bytes) {
    const Group<format> group{b};
    const int8x16_t x[] = {read<int8x16_t>(a), read<int8x16_t>(a + 16)};
    int32x4_t sums[2] = {};
    each_constant<8>([&](auto k) __attribute__((always_inline)) {
      constexpr int p = decltype(k)::value / 2, v = decltype(k)::value % 2;
      const auto [first, second] = signed_quads(group, p, v);
      sums[v] = vdotq_laneq_s32(sums[v], int8x16_t(first), x[p / 2], p % 2 * 2);
      sums[v] = vdotq_laneq_s32(sums[v], int8x16_t(second), x[p / 2], p % 2 * 2 + 1);
    });
#pragma GCC unroll 2
    for (int v = 0; v < 2; ++v) totals[v] = multiply_add(group_sum(Vector(sums[v])), group.scales(v), totals[v]);
  }
  store_int4_row(g, row, column, panel, totals);
}

// For many rows, each group becomes its scales, laid out as the sums are, and then its part of a panel of gemm_bytes().
template <Operands kind>
struct UnpackedGroup {
  Vector scales[kind == Operands::matrix_bytes ? 4 : 2], weights[16];
};

template <Operands kind, Format format>
[[gnu::flatten]] void unpack_signed_groups(const char* b, int64_t count, char* to) {
  const auto put = [&](Vector x) { write(std::exchange(to, to + sizeof x), x); };
  for (; count > 0; --count, b += Group<format>::bytes) {
    const Group<format> group{b};
#pragma GCC unroll 2
    for (int v = 0; v < 2; ++v) {
      const Vector scales = group.scales(v);
      if constexpr (kind == Operands::matrix_bytes) put(low_halves(scales, scales));
      put(kind == Operands::matrix_bytes ? high_halves(scales, scales) : scales);
    }
#pragma GCC unroll 4
    for (int p = 0; p < 4; ++p) {
      const std::pair<Vector, Vector> left = signed_quads(group, p, 0), right = signed_quads(group, p, 1);
      const bool eights = kind == Operands::matrix_bytes;
      put(eights ? Vector(vzip1q_f32(left.first, left.second)) : left.first);
      put(eights ? Vector(vzip2q_f32(left.first, left.second)) : right.first);
      put(eights ? Vector(vzip1q_f32(right.first, right.second)) : left.second);
      put(eights ? Vector(vzip2q_f32(right.first, right.second)) : right.second);
    }
  }
}

// One group's sums for a tile. With SMMLA, sums[i] and sums[i + 1] are the four squares of those two rows.
template <Operands kind>
[[gnu::always_inline]] inline void sum_group(Vector (&sums)[unpacked_tile_height][2], const char* const* rows,
                                             int64_t at, const char* weights) {
  if constexpr (kind == Operands::matrix_bytes) {
    each_constant<2>([&](int half) __attribute__((always_inline)) {
      const auto of = [&](int i) { return read<Vector>(rows[i] + at + half * sizeof(Vector)); };
      const Vector x[2][2] = {{low_halves(of(0), of(1)), low_halves(of(2), of(3))},
                              {high_halves(of(0), of(1)), high_halves(of(2), of(3))}};
      each_constant<4>([&](int quarter) __attribute__((always_inline)) {
        const char* first = weights + (4 * half + quarter) * sizeof(Vector[2]);
        const Vector columns[] = {read<Vector>(first), read<Vector>(first + sizeof(Vector))};
        each_constant<4>([&](int k) __attribute__((always_inline)) {
          add_square(sums[k / 2 * 2 + quarter % 2][k % 2], x[quarter / 2][k / 2], columns[k % 2]);
        });
      });
    });
  } else {
    Vector x[2][unpacked_tile_height];
#pragma GCC unroll 8
    for (int k = 0; k < 8; ++k) x[k % 2][k / 2] = read<Vector>(rows[k / 2] + at + k % 2 * sizeof(Vector));
    each_constant<8>([&](auto step) __attribute__((always_inline)) {
      add_panel_row<kind, decltype(step)::value % 4>(sums, 0, x[step / 4], weights + step * sizeof(Vector[2]));
    });
  }
}

// Three or four rows from `row`, by the unpacked groups at `b`.
template <Operands kind>
[[gnu::flatten]] void unpacked_tile(const Gemm& g, int64_t row, int64_t column, const char* panel, const char* b) {
  constexpr int height = unpacked_tile_height, scale_count = sizeof(UnpackedGroup<kind>::scales) / sizeof(Vector);
  const char* rows[height];
#pragma GCC unroll 4
  for (int i = 0; i < height; ++i) rows[i] = static_cast<const char*>(g.a) + std::min(row + i, g.m - 1) * g.a_stride;
  Vector totals[height][2] = {};
  for (int64_t at = 0, end = g.k; at != end; at += int4_group, b += sizeof(UnpackedGroup<kind>)) {
    Vector sums[height][2] = {};
    sum_group<kind>(sums, rows, at, b + scale_count * sizeof(Vector));
#pragma GCC unroll 8
    for (int k = 0; k < 2 * height; ++k) {
      Vector& total = totals[k / 2][k % 2];
      total = multiply_add(group_sum(sums[k / 2][k % 2]), read<Vector>(b + k % scale_count * sizeof(Vector)), total);
    }
  }
  Vector results[height][2];
#pragma GCC unroll 8
  for (int k = 0; k < 2 * height; ++k) {
    const int i = k / 2, v = k % 2;
    Vector total = totals[i][v];
    if constexpr (kind == Operands::matrix_bytes) {
      const Vector left = totals[i / 2 * 2 + v][0], right = totals[i / 2 * 2 + v][1];
      total = i % 2 == 0 ? low_halves(left, right) : high_halves(left, right);
    }
    results[i][v] = real_products(total, read<RowScale>(rows[i] + g.k), panel, v);
  }
  if (g.m - row >= height)
    store_tile<false, height>(results, g, row, column);
  else
    store_tile<false, height - 1>(results, g, row, column);
}

template <Operands kind, Format format>
void signed_int4_panels(const Gemm& g, char* scratch) {
  constexpr int64_t fewest_in_tile = unpacked_tile_height - 1;
  const char* panel = static_cast<const char*>(g.panels);
  for (int64_t column = 0; column < g.n; column += panel_width, panel += g.panel_bytes) {
    if (g.m >= fewest_in_tile) unpack_signed_groups<kind, format>(panel + sizeof(Vector[2]), g.k / int4_group, scratch);
    int64_t row = 0;
    for (; g.m - row >= fewest_in_tile; row += unpacked_tile_height)
      unpacked_tile<kind>(g, row, column, panel, scratch);
    for (; row < g.m; ++row) packed_row<format>(g, row, column, panel);
  }
}

template <Operands kind>
void signed_int4_gemm(const Gemm& g, Format scales, void* scratch) {
  (scales == Format::f32 ? signed_int4_panels<kind, Format::f32>
                         : signed_int4_panels<kind, Format::bf16>)(g, static_cast<char*>(scratch));
}
