// The transforms of Winograd convolution (Lavin and Gray, 2015).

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
