// Copies, and brings matrices into panels.

inline void transpose(const float* x, int64_t x_stride, int64_t rows, int64_t columns, float* y, int64_t y_stride) {
  const int64_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
  // Bands of 16 rows fill whole cache lines of `y`.
  for (int64_t band = 0; band < whole_rows; band += 16)
    for (int64_t j = 0; j < whole_columns; j += 4)
      for (int64_t i = band; i < std::min(band + 16, whole_rows); i += 4) {
        const float* from = x + i * x_stride + j;
        float* to = y + j * y_stride + i;
        const Four a = read<Four>(from), b = read<Four>(from + x_stride), c = read<Four>(from + 2 * x_stride),
                   d = read<Four>(from + 3 * x_stride);
        const Four ab0 = __builtin_shufflevector(a, b, 0, 4, 1, 5), ab1 = __builtin_shufflevector(a, b, 2, 6, 3, 7),
                   cd0 = __builtin_shufflevector(c, d, 0, 4, 1, 5), cd1 = __builtin_shufflevector(c, d, 2, 6, 3, 7);
        write(to, __builtin_shufflevector(ab0, cd0, 0, 1, 4, 5));
        write(to + y_stride, __builtin_shufflevector(ab0, cd0, 2, 3, 6, 7));
        write(to + 2 * y_stride, __builtin_shufflevector(ab1, cd1, 0, 1, 4, 5));
        write(to + 3 * y_stride, __builtin_shufflevector(ab1, cd1, 2, 3, 6, 7));
      }
  for (int64_t i = 0; i < rows; ++i)
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j) y[j * y_stride + i] = x[i * x_stride + j];
}

// Runs of `piece` bytes or more. The last piece of each overlaps the one before.
template <int64_t piece>
void copy_pieces(const std::byte* x, int64_t x_stride, int64_t count, int64_t bytes, std::byte* y, int64_t y_stride) {
  const int64_t last = bytes - piece;
  for (; count > 0; --count, x += x_stride, y += y_stride) {
    std::memcpy(y, x, piece);
    if constexpr (piece == 32)
      for (int64_t at = piece; at < last; at += piece) {
        asm("" : "+r"(at));  // Or the compiler would call memcpy() after all.
        std::memcpy(y + at, x + at, piece);
      }
    std::memcpy(y + last, x + last, piece);
  }
}

inline void copy_runs(const std::byte* x, int64_t x_stride, int64_t count, int64_t bytes, std::byte* y,
                      int64_t y_stride) {
  constexpr decltype(&copy_pieces<1>) by_size[] = {copy_pieces<1>, copy_pieces<2>,  copy_pieces<4>,
                                                   copy_pieces<8>, copy_pieces<16>, copy_pieces<32>};
  if (bytes >= 256)
    for (int64_t k = 0; k < count; ++k) std::memcpy(y + k * y_stride, x + k * x_stride, bytes);
  else if (bytes > 0)
    by_size[std::min(63 - __builtin_clzll(bytes), 5)](x, x_stride, count, bytes, y, y_stride);
}

inline void pack(const float* b, int64_t stride, bool transposed, int64_t k, int64_t n, float* panels) {
  for (int64_t j = 0; j < n; j += panel_width, panels += k * panel_width) {
    const int64_t width = std::min(panel_width, n - j);
    if (width < panel_width) std::fill_n(panels, k * panel_width, 0.0F);
    if (transposed)
      transpose(b + j * stride, stride, width, k, panels, panel_width);
    else
      copy_runs(reinterpret_cast<const std::byte*>(b + j), stride * 4, k, width * 4,
                reinterpret_cast<std::byte*>(panels), panel_width * 4);
  }
}

inline void from_halves(const uint16_t* x, int64_t x_stride, int64_t rows, int64_t columns, float* y,
                        int64_t y_stride) {
  for (int64_t row = 0; row < rows; ++row, x += x_stride, y += y_stride)
    for (int64_t at = 0; at < columns; at += lanes) store(y + at, load(x + at, columns - at), columns - at);
}

inline void to_halves(const float* x, int64_t count, uint16_t* y) {
  constexpr uint32_t infinity = 0x7f800000, least_normal = 0x38800000, too_large = 0x47800000;
  constexpr uint32_t rebias = (127 - 15) << 23, one_half = 0x3f000000;
  for (int64_t at = 0; at < count; at += lanes) {
    const Bits bits = bits_of(load(x + at, count - at)), magnitude = bits & 0x7fffffff;
    const Bits normal = (magnitude - rebias + 0xfff + (magnitude >> 13 & 1)) >> 13;
    // The last place of 0.5 is that of f16's subnormals, so the sum rounds as they do.
    const Bits subnormal = bits_of(from_bits(magnitude) + 0.5F) - one_half;
    const Bits special = magnitude > infinity ? Bits{} + 0x7e00 : Bits{} + 0x7c00;
    const Bits rounded = magnitude >= too_large ? special : magnitude < least_normal ? subnormal : normal;
    const auto halves = __builtin_convertvector(rounded | (bits >> 16 & 0x8000), LanesOf<uint16_t>);
    if (count - at >= lanes)
      write(y + at, halves);
    else
      std::memcpy(y + at, &halves, (count - at) * sizeof *y);
  }
}

inline void expand(Format format, const void* panel, int64_t k, const float* scales, float* y) {
  const auto* bytes = static_cast<const int8_t*>(panel);
  for (int64_t at = 0, end = k * panel_width / (format == Format::i4 ? 2 : 1); at < end; at += lanes) {
    const int64_t column = at % panel_width;
    switch (format) {
      case Format::f32: store(y + at, read<Vector>(bytes + at * 4)); break;
      case Format::f16: store(y + at, load_halves(bytes + at * 2)); break;
      case Format::bf16: store(y + at, load_bfloats(bytes + at * 2)); break;
      case Format::i8: store(y + at, as_floats(load_bytes(bytes + at)) * load(scales + column)); break;
      case Format::i4:
        for (int half = 0; half < 2; ++half)
          store(y + 2 * at - column + half * panel_width,
                as_floats((load_bytes(bytes + at) >> 4 * half & 15) - 8) * load(scales + column));
    }
  }
}
