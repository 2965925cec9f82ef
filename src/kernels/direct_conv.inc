// Convolutions that are done directly: depthwise ones, and those in narrow groups.

constexpr int tallest_window = 7, long_span = 7, short_span = 3;

template <class T>
[[gnu::always_inline]] inline Vector load_pixel(const T* from, float zero_point) {
  if constexpr (sizeof(T) == 1)
    return load_quantized(from, zero_point);
  else
    return load(from);
}

// The first `count` sums are of channels from `c` on, in pixels that lie `step` elements apart from `at` on.
template <class T, int span>
[[gnu::always_inline]] inline void store_span(Vector (&sums)[span], int64_t count, const DirectConv& d, int64_t c,
                                              int64_t at, int64_t step) {
  const auto each = [&](auto change) __attribute__((always_inline)) {
#pragma GCC unroll 7
    for (int j = 0; j < span; ++j) change(sums[j], j);
  };
  const Epilogue& f = d.epilogue;
  if (f.scales) each([&](Vector& y, int) { y *= load(f.scales + c); });
  if (f.bias) each([&](Vector& y, int) { y += load(f.bias + c); });
  if (sizeof(T) == 1 && d.requantization.y)
    return each([&](Vector& y, int j) {
      if (j < count) store_result(y, {}, c, d.requantization, at + j * step);
    });
  if (f.addend)
    each([&](Vector& y, int j) {
      if (j < count) y += load(f.addend + at + j * step);
    });
  each([&](Vector& y, int j) {
    if (j < count) store(d.y + at + j * step, clamped(y, f.min, f.max));
  });
}

// The pixels under `span` results from `first` on, which share their loads. With dilation, those are the results that
// lie as far apart as the taps do. A table of them keeps tests for padding out of the loop over channels.
template <class T, int taps, int stride, int span>
struct SpanWindow {
  static constexpr int reach = (span - 1) * stride + taps;
  struct Row {
    const T* pixels[reach];
    const float* filter;
  };

  // A row of the filter has `filter_row` weights.
  SpanWindow(const DirectConv& d, int64_t first, int64_t filter_row) {
    const int64_t left = first * stride - d.before;
    const bool inside = left >= 0 && left + (reach - 1) * d.dilation < d.width;
    for (int64_t i = 0; i < d.height; ++i) {
      const auto* row = static_cast<const T*>(d.rows[i]);
      if (!row) continue;
      if (inside)
#pragma GCC unroll 19
        for (int k = 0; k < reach; ++k) end->pixels[k] = row + (left + k * d.dilation) * d.channels;
      else
        for (int64_t k = 0, x = left; k < reach; ++k, x += d.dilation)
          end->pixels[k] = x >= 0 && x < d.width ? row + x * d.channels : static_cast<const T*>(d.padding);
      end++->filter = d.filter + i * filter_row;
    }
  }

  // Adds one row's products. The taps' weights lie `apart` from each other, and pixel(k) loads from the k-th.
  template <class Pixel>
  [[gnu::always_inline]] static void add_row(Vector (&sums)[span], const float* filter, int64_t apart, Pixel pixel) {
    Vector weights[taps];
#pragma GCC unroll 7
    for (int t = 0; t < taps; ++t) weights[t] = load(filter + t * apart);
#pragma GCC unroll 19
    for (int k = 0; k < reach; ++k) {
      const Vector value = pixel(k);
#pragma GCC unroll 7
      for (int j = 0; j < span; ++j)
        if (const int t = k - j * stride; t >= 0 && t < taps) sums[j] = multiply_add(value, weights[t], sums[j]);
    }
  }

  Row rows[tallest_window], *end = rows;
};

// Calls one of these for each span, with its first result and how many are left.
template <class Long, class Short>
[[gnu::always_inline]] inline void each_span(const DirectConv& d, Long long_one, Short short_one) {
  for (int64_t phase = 0; phase < std::min(d.dilation, d.outputs); ++phase)
    for (int64_t first = phase, left = divide_round_up(d.outputs - phase, d.dilation); left > 0;
         first += long_span * d.dilation, left -= long_span)
      (left > short_span ? long_one : short_one)(d, first, left);
}

template <class T, int taps, int stride, int span>
[[gnu::flatten]] void depthwise_span(const DirectConv& given, int64_t first, int64_t count) {
  const DirectConv d = given;
  const int64_t channels = d.channels;
  const SpanWindow<T, taps, stride, span> window(d, first, taps * channels);
  for (int64_t next = 0; next < channels; next += lanes) {
    const int64_t c = std::min(next, channels - lanes);
    Vector sums[span] = {};
    for (const auto* row = window.rows; row != window.end; ++row)
      window.add_row(sums, row->filter + c, channels,
                     [&](int k) { return load_pixel(row->pixels[k] + c, d.zero_point); });
    store_span<T>(sums, count, d, c, first * channels + c, d.dilation * channels);
  }
}

template <class T, int taps, int stride>
void depthwise_spans(const DirectConv& d) {
  each_span(d, depthwise_span<T, taps, stride, long_span>, depthwise_span<T, taps, stride, short_span>);
}

// For any window, one result at a time.
template <class T>
void depthwise_pixels(const DirectConv& d) {
  const int64_t channels = d.channels;
  for (int64_t j = 0; j < d.outputs; ++j)
    for (int64_t next = 0; next < channels; next += lanes) {
      const int64_t c = std::min(next, channels - lanes);
      Vector sums[1] = {};
      for (int64_t i = 0; i < d.height; ++i)
        for (int64_t t = 0, x = j * d.stride - d.before; t < d.taps && d.rows[i]; ++t, x += d.dilation)
          if (x >= 0 && x < d.width)
            sums[0] = multiply_add(load_pixel(static_cast<const T*>(d.rows[i]) + x * channels + c, d.zero_point),
                                   load(d.filter + (i * d.taps + t) * channels + c), sums[0]);
      store_span<T>(sums, 1, d, c, j * channels + c, 0);
    }
}

template <class T>
void depthwise(const DirectConv& d) {
  if (d.height <= tallest_window && d.stride == 1) {
    if (d.taps == 3) return depthwise_spans<T, 3, 1>(d);
    if (d.taps == 5) return depthwise_spans<T, 5, 1>(d);
    if (d.taps == 7) return depthwise_spans<T, 7, 1>(d);
  }
  if (d.height <= tallest_window && d.stride == 2 && d.dilation == 1) {
    if (d.taps == 3) return depthwise_spans<T, 3, 2>(d);
    if (d.taps == 5) return depthwise_spans<T, 5, 2>(d);
  }
  depthwise_pixels<T>(d);
}

// A vector of one group's results takes each of the group's inputs in turn, in all its lanes.
template <int stride, int span>
[[gnu::flatten]] void grouped_span(const DirectConv& given, int64_t first, int64_t count) {
  const DirectConv d = given;
  const int64_t outputs = d.channels / d.group_inputs * d.group_outputs;
  const SpanWindow<float, 3, stride, span> window(d, first, d.group_inputs * 3 * outputs);
  for (int64_t c = 0, group = 0; group < d.channels; group += d.group_inputs)
    for (const int64_t end = c + d.group_outputs; c < end; c += lanes) {
      Vector sums[span] = {};
      for (const auto* row = window.rows; row != window.end; ++row) {
        const float* filter = row->filter + c;
        for (int64_t input = group; input < group + d.group_inputs; ++input, filter += 3 * outputs)
          window.add_row(sums, filter, outputs, [&](int k) { return splat(row->pixels[k][input]); });
      }
      store_span<float>(sums, count, d, c, first * outputs + c, d.dilation * outputs);
    }
}

inline void grouped(const DirectConv& d) {
  if (d.stride == 1) return each_span(d, grouped_span<1, long_span>, grouped_span<1, short_span>);
  each_span(d, grouped_span<2, long_span>, grouped_span<2, short_span>);
}
