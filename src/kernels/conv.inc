// Depthwise convolution, and the transforms of Winograd convolution (Lavin and Gray, 2015).

// With `taps` known, seven results share each load. With 0, it is read from `d`, and they are done one at a time.
template <class T, int taps, int stride>
void depthwise_row(const Depthwise& d) {
  constexpr int span = taps ? 7 : 1;
  const int64_t channels = d.channels, width = d.width;
  const Epilogue f = d.epilogue;
  const Requantization requantization = d.requantization;
  const float zero_point = d.zero_point;
  const auto pixel = [&](const T* from) {
    if constexpr (sizeof(T) == 1)
      return load_quantized(from, zero_point);
    else
      return load(from);
  };
  for (int64_t first = 0; first < d.outputs; first += span) {
    const int64_t left = first * d.stride - d.before, count = std::min<int64_t>(span, d.outputs - first);
    for (int64_t next = 0; next < channels; next += lanes) {
      const int64_t c = std::min(next, channels - lanes);
      Vector sums[span] = {};
      for (int64_t i = 0; i < d.height; ++i) {
        if (!d.rows[i]) continue;
        const T* row = static_cast<const T*>(d.rows[i]) + c;
        const float* filter = d.filter + i * d.taps * channels + c;
        if constexpr (taps == 0) {
          for (int64_t t = 0, x = left; t < d.taps; ++t, x += d.dilation)
            if (x >= 0 && x < width)
              sums[0] = multiply_add(pixel(row + x * channels), load(filter + t * channels), sums[0]);
        } else {
          Vector weights[taps];
#pragma GCC unroll 7
          for (int t = 0; t < taps; ++t) weights[t] = load(filter + t * channels);
          int64_t x = left, at = left * channels;
#pragma GCC unroll 19
          for (int k = 0; k < (span - 1) * stride + taps; ++k, ++x, at += channels) {
            // Or the compiler would keep every offset, on the stack.
            asm("" : "+r"(x), "+r"(at));
            if (static_cast<uint64_t>(x) >= static_cast<uint64_t>(width)) [[unlikely]]
              continue;
            const Vector value = pixel(row + at);
#pragma GCC unroll 7
            for (int j = 0; j < span; ++j)
              if (const int t = k - j * stride; t >= 0 && t < taps) sums[j] = multiply_add(value, weights[t], sums[j]);
          }
        }
      }
#pragma GCC unroll 7
      for (int j = 0; j < span; ++j) {
        if (j >= count) continue;
        if (sizeof(T) == 1 && requantization.y)
          store_result(sums[j], f, c, requantization, (first + j) * channels + c);
        else
          store_result(sums[j], f, c, d.y, (first + j) * channels + c);
      }
    }
  }
}

template <class T>
void depthwise(const Depthwise& d) {
  if (d.dilation == 1) {
    if (d.taps == 3 && d.stride == 1) return depthwise_row<T, 3, 1>(d);
    if (d.taps == 3 && d.stride == 2) return depthwise_row<T, 3, 2>(d);
    if (d.taps == 5 && d.stride == 1) return depthwise_row<T, 5, 1>(d);
    if (d.taps == 5 && d.stride == 2) return depthwise_row<T, 5, 2>(d);
    if (d.taps == 7 && d.stride == 1) return depthwise_row<T, 7, 1>(d);
  }
  depthwise_row<T, 0, 1>(d);
}

// Each takes a line of six, and hands on its results as put(place, value).
template <class Get, class Put>
[[gnu::always_inline]] inline void input_transform(Get get, Put put) {
  const Vector d0 = get(0), d1 = get(1), d2 = get(2), d3 = get(3), d4 = get(4), d5 = get(5);
  const Vector a = multiply_add(d2, splat(-4), d4), b = multiply_add(d1, splat(-4), d3), c = d4 - d2, e = d3 - d1;
  put(0, multiply_add(d0 - d2, splat(4), c));
  put(1, a + b);
  put(2, a - b);
  put(3, multiply_add(e, splat(2), c));
  put(4, multiply_add(e, splat(-2), c));
  put(5, multiply_add(e, splat(-4), d5 - d3));
}
template <class Get, class Put>
[[gnu::always_inline]] inline void output_transform(Get get, Put put) {
  const Vector m1 = get(1), m2 = get(2), m3 = get(3), m4 = get(4), a = m1 + m2, b = m1 - m2, c = m3 + m4, e = m3 - m4;
  put(0, get(0) + a + c);
  put(1, multiply_add(e, splat(2), b));
  put(2, multiply_add(c, splat(4), a));
  put(3, multiply_add(e, splat(8), b) + get(5));
}

[[gnu::flatten]] inline void winograd_in(const float* const* pixels, int64_t channels, float* rows, int64_t stride) {
  each_vector(channels, [&](int64_t c, int64_t n) {
    Vector half[6][6];
    for (int j = 0; j < 6; ++j)
      input_transform([&](int i) { return load(pixels[i * 6 + j] + c, n); }, [&](int i, Vector x) { half[i][j] = x; });
    for (int i = 0; i < 6; ++i)
      input_transform([&](int j) { return half[i][j]; },
                      [&](int j, Vector x) { store(rows + (i * 6 + j) * stride + c, x, n); });
  });
}

[[gnu::flatten]] inline void winograd_out(const float* rows, int64_t stride, int64_t channels, const int64_t* offsets,
                                          float* y, const Epilogue& given) {
  const Epilogue f = given;
  each_vector(channels, [&](int64_t c, int64_t n) {
    Vector half[4][6];
    for (int j = 0; j < 6; ++j)
      output_transform([&](int i) { return load(rows + (i * 6 + j) * stride + c, n); },
                       [&](int i, Vector x) { half[i][j] = x; });
    for (int i = 0; i < 4; ++i)
      output_transform([&](int j) { return half[i][j]; },
                       [&](int j, Vector x) {
                         if (offsets[i * 4 + j] >= 0) store_result(x, f, c, y, offsets[i * 4 + j] + c, n);
                       });
  });
}
