// Loads and stores of whole and partial vectors, and a layer's epilogue.

#if PTEC_VECTOR_BYTES < 64  // AVX-512 has masks for these.
[[gnu::noinline]] inline Vector load_part(const float* from, int64_t count, float fill) {
  float part[lanes];
  for (int64_t k = 0; k < lanes; ++k) part[k] = k < count ? from[k] : fill;
  return read<Vector>(part);
}
[[gnu::noinline]] inline void store_part(float* to, Vector x, int64_t count) {
  float part[lanes];
  write(part, x);
#pragma GCC unroll 16
  for (int64_t k = 0; k < lanes; ++k)
    if (k < count) to[k] = part[k];
}
[[gnu::noinline]] inline Integers load_part(const int8_t* from, int64_t count) {
  int8_t part[lanes] = {};
  std::copy_n(from, count, part);
  return load_bytes(part);
}
[[gnu::noinline]] inline void store_part(int8_t* to, Integers x, int64_t count) {
  int8_t part[lanes];
  store_bytes(part, x);
  std::copy_n(part, count, to);
}
#endif

// The first `count` lanes, or all if there are fewer. The rest load as `fill`.
[[gnu::always_inline]] inline Vector load(const float* from, int64_t count = lanes, float fill = 0) {
  return count >= lanes ? read<Vector>(from) : load_part(from, count, fill);
}
// The same from f16, with zeros for the rest.
[[gnu::always_inline]] inline Vector load(const uint16_t* from, int64_t count = lanes) {
  if (count >= lanes) return load_halves(from);
  uint16_t part[lanes] = {};
  std::copy_n(from, count, part);
  return load_halves(part);
}
[[gnu::always_inline]] inline void store(float* to, Vector x, int64_t count = lanes) {
  count >= lanes ? write(to, x) : store_part(to, x, count);
}

template <Format format>
inline Vector load_floats(const void* from) {
  if constexpr (format == Format::f16) return load_halves(from);
  if constexpr (format == Format::bf16) return load_bfloats(from);
  return read<Vector>(from);
}

// A set's larger(x, limit) and smaller(x, limit) give `limit` if `x` is NaN.
#ifndef __aarch64__  // It has an instruction for each.
// These keep it.
[[gnu::always_inline]] inline Vector at_least(Vector x, Vector limit) { return larger(limit, x); }
[[gnu::always_inline]] inline Vector at_most(Vector x, Vector limit) { return smaller(limit, x); }
// Half to even, for numbers under 2^22.
[[gnu::always_inline]] inline Vector nearest(Vector x) { return x + 0x1.8p23F - 0x1.8p23F; }
#endif

[[gnu::always_inline]] inline Vector clamped(Vector x, float min, float max) {
  return at_most(at_least(x, splat(min)), splat(max));
}

[[gnu::always_inline]] inline Vector unrounded_levels(Vector x, Quantization r) {
  return smaller(larger(x * r.inverse_scale, splat(r.min)), splat(r.max));
}
[[gnu::always_inline]] inline Vector quantize_lanes(Vector x, Quantization r) {
  return nearest(unrounded_levels(x, r));
}
// Less the zero point.
[[gnu::always_inline]] inline Vector load_quantized(const int8_t* from, float zero_point, int64_t count = lanes) {
  return as_floats(count >= lanes ? load_bytes(from) : load_part(from, count)) - zero_point;
}
[[gnu::always_inline]] inline void store_quantized(int8_t* to, Vector x, Quantization r, float zero_point,
                                                   int64_t count = lanes) {
  const Integers bytes = __builtin_convertvector(quantize_lanes(x, r) + zero_point, Integers);
  count >= lanes ? store_bytes(to, bytes) : store_part(to, bytes, count);
}

// The same for whole vectors that lie side by side.
template <int vectors>
[[gnu::always_inline]] inline void store_quantized(int8_t* to, const Vector (&x)[vectors], Quantization r,
                                                   float zero_point) {
#ifdef __aarch64__
  // The levels are in range already, so their low bytes will do.
  const auto shorts = [&](int v) __attribute__((always_inline)) {
    return vuzp1q_s16(int16x8_t(vcvtnq_s32_f32(unrounded_levels(x[v], r))),
                      int16x8_t(vcvtnq_s32_f32(unrounded_levels(x[v + 1], r))));
  };
  const auto zero = static_cast<int8_t>(static_cast<int32_t>(zero_point));
  if constexpr (vectors == 4)
    vst1q_s8(to, vaddq_s8(vuzp1q_s8(int8x16_t(shorts(0)), int8x16_t(shorts(2))), vdupq_n_s8(zero)));
  else
    vst1_s8(to, vadd_s8(vmovn_s16(shorts(0)), vdup_n_s8(zero)));
#else
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) store_quantized(to + v * lanes, x[v], r, zero_point);
#endif
}

// Applies the epilogue to, and stores, the sums of columns from `column` on, whose place in the result is `at`.
[[gnu::always_inline]] inline void store_result(Vector sums, const Epilogue& f, int64_t column, float* y, int64_t at,
                                                int64_t count = lanes) {
  if (f.scales) sums *= load(f.scales + column, count);
  if (f.bias) sums += load(f.bias + column, count);
  if (f.addend) sums += load(f.addend + at, count);
  store(y + at, clamped(sums, f.min, f.max), count);
}
[[gnu::always_inline]] inline void store_result(Vector sums, const Epilogue& f, int64_t column, const Requantization& r,
                                                int64_t at, int64_t count = lanes) {
  if (f.scales) sums *= load(f.scales + column, count);
  if (f.bias) sums += load(f.bias + column, count);
  if (r.inner_scale != 0) sums = quantize_lanes(sums, r.inner) * r.inner_scale;
  if (r.addend) sums += load_quantized(r.addend + at, r.addend_zero_point, count) * r.addend_scale;
  store_quantized(r.y + at, sums, r.output, r.zero_point, count);
}
