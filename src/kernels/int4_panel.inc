// What every set's 4-bit products have in common.

// One group of a panel.
template <Format format>
struct Group {
  static constexpr int64_t scale_bytes = format == Format::f32 ? 4 : 2,
                           bytes = panel_width * (scale_bytes + int4_group / 2);
  Vector scales(int v) const { return load_floats<format>(first + v * lanes * scale_bytes); }
  // Weights 8p to 8p + 7 of a vector's columns.
  const char* packed(int p, int v) const { return first + panel_width * (scale_bytes + p * 4) + v * lanes * 4; }
  // Four of them, as they are stored.
  Octets quads(int step, int v) const { return Octets(read<Bits>(packed(step / 2, v)) >> step % 2 * 4) & 15; }
  const char* first;
};

// From the totals of one row's levels by vector `v` of a panel.
[[gnu::always_inline]] inline Vector real_products(Vector totals, RowScale row, const char* panel, int v) {
  return multiply_add(splat(row.offset), read<Vector>(panel + v * sizeof(Vector)), totals) * row.scale;
}

// Stores the totals of one row and panel.
[[gnu::always_inline]] inline void store_int4_row(const Gemm& g, int64_t row, int64_t column, const char* panel,
                                                  const Vector* totals) {
  const auto scale = read<RowScale>(static_cast<const char*>(g.a) + row * g.a_stride + g.k);
#pragma GCC unroll 2
  for (int v = 0; v < 2; ++v)
    if (const int64_t j = column + v * lanes; j < g.n)
      store_result(real_products(totals[v], scale, panel, v), g.epilogue, j, g.c, row * g.c_stride + j, g.n - j);
}
