// Between floats and quantized values.

[[gnu::flatten]] inline void fake_quantize(const float* x, int64_t count, Quantization r, float scale, float* y) {
  fill_vectors(count, y, [&](int64_t k, int64_t n) { return quantize_lanes(load(x + k, n), r) * scale; });
}

[[gnu::flatten]] inline void quantize(const float* x, int64_t count, Quantization r, float zero_point, int8_t* y) {
  int64_t k = 0;
  for (; k + 4 * lanes <= count; k += 4 * lanes) {
    const Vector four[] = {load(x + k), load(x + k + lanes), load(x + k + 2 * lanes), load(x + k + 3 * lanes)};
    store_quantized(y + k, four, r, zero_point);
  }
  for (; k < count; k += lanes) store_quantized(y + k, load(x + k, count - k), r, zero_point, count - k);
}

[[gnu::flatten]] inline void quantize_u8(const float* x, int64_t count, Quantization r, uint8_t* y) {
  for (int64_t k = 0; k < count; k += lanes) {
    // Sign-extended, as store_bytes() may saturate.
    const Integers level = __builtin_convertvector(quantize_lanes(load(x + k), r) - r.min, Integers);
    store_bytes(reinterpret_cast<int8_t*>(y) + k, (level ^ 128) - 128);
  }
}

[[gnu::flatten]] inline void quantize_i16(const float* x, int64_t count, Quantization r, int16_t* y) {
  each_vector(count, [&](int64_t k, int64_t n) {
    const auto shorts =
        __builtin_convertvector(__builtin_convertvector(quantize_lanes(load(x + k, n), r), Integers), LanesOf<int16_t>);
    std::memcpy(y + k, &shorts, n * sizeof(int16_t));
  });
}

[[gnu::flatten]] inline void dequantize(const int8_t* x, int64_t count, float zero_point, float scale, float* y) {
  each_vector(count, [&](int64_t k, int64_t n) { store(y + k, load_quantized(x + k, zero_point, n) * scale, n); });
}

inline void widen(const int8_t* x, int64_t count, int16_t zero_point, int16_t* y) {
  if (count < 2 * lanes) {
    for (int64_t k = 0; k < count; ++k) y[k] = static_cast<int16_t>(x[k] - zero_point);
    return;
  }
  for (int64_t k = 0; k < count; k += 2 * lanes) {
    const int64_t at = std::min(k, count - 2 * lanes);
    write(y + at, load_pairs(x + at) - zero_point);
  }
}

[[gnu::flatten]] inline void extremes(const float* x, int64_t count, float& low, float& high) {
  Vector lows[] = {splat(low), splat(low)}, highs[] = {splat(high), splat(high)};
  const auto take = [&](int chain, Vector next) {
    lows[chain] = smaller(next, lows[chain]);
    highs[chain] = larger(next, highs[chain]);
  };
  const float* const end = x + count;
  for (; end - x >= 4 * lanes; x += 4 * lanes)
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) take(v % 2, load(x + v * lanes));
  for (int64_t k = 0; k < end - x; k += lanes) take(0, load(x + k, end - x - k, NAN));
  const Vector least = smaller(lows[0], lows[1]), most = larger(highs[0], highs[1]);
  for (int k = 0; k < lanes; ++k) {
    low = std::min(low, static_cast<float>(least[k]));
    high = std::max(high, static_cast<float>(most[k]));
  }
}
