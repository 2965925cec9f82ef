// A 3 x 3 depthwise convolution of bytes, by SDOT. A channel's three pixels in one column of the window fill a lane, so
// a result takes three products. The window slides along the row, eight channels at a time.

constexpr int64_t column_channels = 2 * lanes;

struct Column {
  int8x16_t low, high;  // Four channels each.
};

// The intrinsic takes whole registers, whose upper halves the compiler would clear first.
inline int8x16_t zip_bytes(int8x8_t a, int8x8_t b) {
  int8x16_t both;
  asm("zip1 %0.16b, %1.16b, %2.16b" : "=w"(both) : "w"(a), "w"(b));
  return both;
}

// `plain` says that the result is only scaled, biased and quantized. `rows` has none that is null, and `kept` has
// the bytes of the filter's columns that are not over padding.
template <int stride, bool plain>
[[gnu::flatten]] void slide_columns(const DirectConv& given, const int8_t* const* rows, int8x16_t kept) {
  const DirectConv d = given;
  const int8x16_t zeros = vdupq_n_s8(static_cast<int8_t>(static_cast<int32_t>(d.zero_point)));
  const uint64_t row_bytes = d.width * d.channels;
  for (int64_t next = 0; next < d.channels; next += column_channels) {
    const int64_t c = std::min(next, d.channels - column_channels);
    Column weights[3];
    int32x4_t starts[2] = {};
#pragma GCC unroll 3
    for (int t = 0; t < 3; ++t) {
      const int8_t* stored = d.filter_columns + (t * d.channels + c) * 4;
      weights[t] = {vld1q_s8(stored) & kept, vld1q_s8(stored + 16) & kept};
      starts[0] = vdotq_s32(starts[0], weights[t].low, zeros);
      starts[1] = vdotq_s32(starts[1], weights[t].high, zeros);
    }
    Vector scales[2] = {}, bias[2] = {};
#pragma GCC unroll 2
    for (int v = 0; v < 2; ++v) {
      starts[v] = -starts[v];
      if constexpr (plain)
        scales[v] = load(d.epilogue.scales + c + v * lanes), bias[v] = load(d.epilogue.bias + c + v * lanes);
    }
    const int8_t *top = rows[0] + c, *middle = rows[1] + c, *bottom = rows[2] + c;
    int64_t from = -d.before * d.channels, at = c;
    const auto next_column = [&]() -> Column {
      const int64_t place = std::exchange(from, from + d.channels);
      if (static_cast<uint64_t>(place) >= row_bytes) [[unlikely]]
        return {zeros, zeros};
      const auto upper = int16x8_t(zip_bytes(vld1_s8(top + place), vld1_s8(middle + place)));
      const auto lower = int16x8_t(vmovl_s8(vld1_s8(bottom + place)));
      return {int8x16_t(vzip1q_s16(upper, lower)), int8x16_t(vzip2q_s16(upper, lower))};
    };
    // Says whether the row goes on.
    const auto put = [&, end = c + d.outputs * d.channels](const Column& left, const Column& centre,
                                                           const Column& right) {
      const int32x4_t low =
          vdotq_s32(vdotq_s32(vdotq_s32(starts[0], weights[0].low, left.low), weights[1].low, centre.low),
                    weights[2].low, right.low);
      const int32x4_t high =
          vdotq_s32(vdotq_s32(vdotq_s32(starts[1], weights[0].high, left.high), weights[1].high, centre.high),
                    weights[2].high, right.high);
      Vector sums[] = {as_floats(low), as_floats(high)};
#pragma GCC unroll 2
      for (int v = 0; v < 2; ++v)
        if constexpr (plain)
          sums[v] = sums[v] * scales[v] + bias[v];
        else if (d.requantization.y)
          store_result(sums[v], d.epilogue, c + v * lanes, d.requantization, at + v * lanes);
        else
          store_result(sums[v], d.epilogue, c + v * lanes, d.y, at + v * lanes);
      if constexpr (plain)
        store_quantized(d.requantization.y + at, sums, d.requantization.output, d.requantization.zero_point);
      return (at += d.channels) != end;
    };
    // The columns take turns, so that none is moved.
    Column first = next_column(), second = next_column(), third;
    if constexpr (stride == 1) {
      while (put(first, second, third = next_column()) && put(second, third, first = next_column()) &&
             put(third, first, second = next_column()))
        continue;
    } else {
      for (; put(first, second, third = next_column()); second = next_column()) first = third;
    }
  }
}

inline void depthwise_by_columns(const DirectConv& d) {
  const auto* any_row = std::find_if(d.rows, d.rows + d.height, [](const void* row) { return row != nullptr; });
  if (!d.filter_columns || d.dilation != 1 || d.stride > 2 || d.channels < column_channels || d.outputs == 0 ||
      any_row == d.rows + d.height)
    return portable().depthwise_i8(d);
  const int8_t* rows[3];
  uint32_t kept = 0;
  for (int i = 0; i < 3; ++i) {
    rows[i] = static_cast<const int8_t*>(d.rows[i] ? d.rows[i] : *any_row);
    if (d.rows[i]) kept |= 0xffU << 8 * i;
  }
  const Requantization& r = d.requantization;
  const bool plain = r.y && !r.addend && r.inner_scale == 0 && d.epilogue.scales && d.epilogue.bias;
  const auto slide = d.stride == 1 ? (plain ? slide_columns<1, true> : slide_columns<1, false>)
                                   : (plain ? slide_columns<2, true> : slide_columns<2, false>);
  slide(d, rows, int8x16_t(vdupq_n_u32(kept)));
}
