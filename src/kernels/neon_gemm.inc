// Arm's GEMM micro-kernels. A tile of two panels fills all 32 registers: 24 sums, 16 bytes of each row of `a`, whose
// lanes the instructions pick, and a row of one panel. The products are in assembly to keep them in order, as a
// compiler that moved one load ahead would have to spill.

// What `a` holds, and which instruction multiplies it.
enum class Operands : uint8_t {
  f32,           // FMLA
  i16,           // SMLAL
  dot_bytes,     // SDOT
  matrix_bytes,  // SMMLA
};

// Adds the products of eight weights with short `lane` of each row of `x`.
template <int lane, int height, int vectors>
[[gnu::always_inline]] inline void add_widened(Vector (&sums)[height][vectors], int v, const Vector (&x)[height],
                                               int16x8_t weights) {
#pragma GCC unroll 6
  for (int i = 0; i < height; ++i)
    asm volatile("smlal %0.4s, %2.4h, %3.h[%4]\n\tsmlal2 %1.4s, %2.8h, %3.h[%4]"
                 : "+w"(sums[i][v]), "+w"(sums[i][v + 1])
                 : "w"(weights), "x"(x[i]), "i"(lane));
}

// Adds the product of one row of a panel with word `lane` of each row of `x`, to the sums from vector `v` on.
template <Operands kind, int lane, int height, int vectors>
[[gnu::always_inline]] inline void add_panel_row(Vector (&sums)[height][vectors], int v, const Vector (&x)[height],
                                                 const char* b) {
  if constexpr (kind == Operands::i16) {
    const int8x8x2_t pairs = vld2_s8(reinterpret_cast<const int8_t*>(b));
    add_widened<2 * lane>(sums, v, x, vmovl_s8(pairs.val[0]));
    add_widened<2 * lane + 1>(sums, v, x, vmovl_s8(pairs.val[1]));
  } else {
    const Vector weights[] = {read<Vector>(b), read<Vector>(b + sizeof(Vector))};
#pragma GCC unroll 12
    for (int k = 0; k < 2 * height; ++k) {
      Vector& sum = sums[k % height][v + k / height];
      if constexpr (kind == Operands::f32)
        asm volatile("fmla %0.4s, %1.4s, %2.s[%3]"
                     : "+w"(sum)
                     : "w"(weights[k / height]), "w"(x[k % height]), "i"(lane));
      else
        asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]"
                     : "+w"(sum)
                     : "w"(weights[k / height]), "w"(x[k % height]), "i"(lane));
    }
  }
}

// `height` rows from `row`, by the panels at `b`, which start at `column`.
template <Operands kind, int height, int panels>
[[gnu::always_inline]] inline void lane_tile(const Gemm& g, int64_t row, int64_t column, const char* b) {
  constexpr int64_t row_bytes = panel_width * (kind == Operands::i16 ? 2 : 4);
  const int64_t stride = g.a_stride * 4, apart = g.panel_bytes, end = g.k * 4;
  const char* a = static_cast<const char*>(g.a) + row * stride;
  Vector sums[height][2 * panels] = {}, x[height];
  if constexpr (kind == Operands::dot_bytes) {
#pragma GCC unroll 24
    for (int k = 0; k < height * 2 * panels; ++k) {
      const int i = k / (2 * panels), v = k % (2 * panels);
      sums[i][v] = from_bits(-read<Bits>(b + v / 2 * apart + v % 2 * sizeof(Vector)) *
                             static_cast<uint32_t>(g.row_zeros[row + i]));
    }
    b += row_bytes;
  }
  const auto add_word = [&](auto lane) __attribute__((always_inline)) {
#pragma GCC unroll 2
    for (int p = 0; p < panels; ++p)
      add_panel_row<kind, decltype(lane)::value>(sums, 2 * p, x, b + p * apart + lane * row_bytes);
  };
  int64_t at = 0;
  for (const int64_t whole = end & -16; at != whole; at += 16, b += 4 * row_bytes) {
#pragma GCC unroll 6
    for (int i = 0; i < height; ++i) x[i] = read<Vector>(a + i * stride + at);
    each_constant<4>(add_word);
  }
  for (; at != end; at += 4, b += row_bytes) {
#pragma GCC unroll 6
    for (int i = 0; i < height; ++i) x[i] = splat(read<float>(a + i * stride + at));
    each_constant<1>(add_word);
  }
  store_tile<kind != Operands::f32, height>(sums, g, row, column);
}

// Eight bytes of two rows.
inline Vector load_row_pair(const char* first, const char* second) {
  return vcombine_f32(read<float32x2_t>(first), read<float32x2_t>(second));
}

// Adds the products of two rows and two columns, each of eight bytes, to a square of sums.
[[gnu::always_inline]] inline void add_square(Vector& square, Vector rows, Vector columns) {
  asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(square) : "w"(rows), "w"(columns));
}

// The same for SMMLA. Until the end, sums[i][v] and sums[i + 1][v] are the left and right squares of those two rows.
template <int height, int panels>
[[gnu::always_inline]] inline void square_tile(const Gemm& g, int64_t row, int64_t column, const char* b) {
  constexpr int pairs = (height + 1) / 2, squares = 4 * panels;
  const int64_t stride = g.a_stride * 4, apart = g.panel_bytes, end = g.k * 4;
  const char* a = static_cast<const char*>(g.a) + row * stride;
  Vector sums[2 * pairs][2 * panels];
  const auto square = [&](int pair, int k) -> Vector& { return sums[2 * pair + k % 2][k / 2]; };
  // An odd last row is done twice.
  const auto lower = [](int pair) { return std::min(2 * pair + 1, height - 1); };
#pragma GCC unroll 3
  for (int pair = 0; pair < pairs; ++pair) {
    const int32x4_t zeros =
        vnegq_s32(vcombine_s32(vdup_n_s32(g.row_zeros[row + 2 * pair]), vdup_n_s32(g.row_zeros[row + lower(pair)])));
#pragma GCC unroll 8
    for (int k = 0; k < squares; ++k)
      square(pair, k) = Vector(vmulq_s32(int32x4_t(vdupq_n_s64(read<int64_t>(b + k / 4 * apart + k % 4 * 8))), zeros));
  }
  b += panel_width * 4;
#pragma GCC unroll 2
  for (int64_t at = 0; at != end; at += 8, b += panel_width * 8) {
    Vector x[pairs];
#pragma GCC unroll 3
    for (int pair = 0; pair < pairs; ++pair)
      x[pair] = load_row_pair(a + 2 * pair * stride + at, a + lower(pair) * stride + at);
#pragma GCC unroll 4
    for (int k = 0; k < squares; k += 2) {
      const char* columns = b + k / 4 * apart + k % 4 * sizeof(Vector);
      const Vector weights[] = {read<Vector>(columns), read<Vector>(columns + sizeof(Vector))};
#pragma GCC unroll 6
      for (int at_square = 0; at_square < 2 * pairs; ++at_square)
        add_square(square(at_square % pairs, k + at_square / pairs), x[at_square % pairs], weights[at_square / pairs]);
    }
  }
#pragma GCC unroll 12
  for (int k = 0; k < pairs * 2 * panels; ++k) {
    Vector &left = square(k % pairs, k / pairs * 2), &right = square(k % pairs, k / pairs * 2 + 1);
    const Vector upper = low_halves(left, right);
    right = high_halves(left, right);
    left = upper;
  }
  store_tile<true, height>(sums, g, row, column);
}

// Rows `row` to `end` - 1 are whole tiles.
template <Operands kind, int height, int panels>
[[gnu::flatten]] void tiles(const Gemm& g, int64_t row, int64_t end, int64_t column, const char* b) {
  for (; row < end; row += height)
    if constexpr (kind == Operands::matrix_bytes)
      square_tile<height, panels>(g, row, column, b);
    else
      lane_tile<kind, height, panels>(g, row, column, b);
}

template <Operands kind, int panels>
constexpr decltype(&tiles<kind, 1, 1>) tiles_by_height[tile_height] = {tiles<kind, 1, panels>, tiles<kind, 2, panels>,
                                                                       tiles<kind, 3, panels>, tiles<kind, 4, panels>,
                                                                       tiles<kind, 5, panels>, tiles<kind, 6, panels>};

template <Operands kind>
void gemm(const Gemm& g) {
  // Widening the weights takes registers of its own.
  constexpr int widest = kind == Operands::i16 ? 1 : 2;
  const char* b = static_cast<const char*>(g.panels);
  for (int64_t column = 0; column < g.n; column += widest * panel_width, b += widest * g.panel_bytes) {
    const auto* by_height = g.n - column > panel_width ? tiles_by_height<kind, widest> : tiles_by_height<kind, 1>;
    const int64_t left = g.m % tile_height;
    by_height[tile_height - 1](g, 0, g.m - left, column, b);
    if (left > 0) by_height[left - 1](g, g.m - left, g.m, column, b);
  }
}
