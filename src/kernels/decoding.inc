// What a language model does for one token. Each weight, key and value is read once, from main memory.

// Several panels at a time: one core fetches several streams much faster than one.
template <Format format, int vectors>
[[gnu::flatten]] void row_tile(const Gemm& g, int64_t column, int64_t depth) {
  constexpr int64_t bytes = lanes * (format == Format::f32 ? 4 : 2);
  const char* b = static_cast<const char*>(g.panels) + column / panel_width * g.panel_bytes;
  const auto* a = static_cast<const float*>(g.a);
  const int64_t apart = g.panel_bytes;
  for (int64_t first = 0; first < g.k; first += depth) {
    Vector sums[vectors] = {};
    const int64_t end = std::min(g.k, first + depth);
    for (int64_t p = first; p < end; ++p, b += 2 * bytes) {
      // Near the end of a panel, what comes next is in the next tile.
      const char* ahead = b + 1024 + ((g.k - p) * 2 * bytes <= 1024 ? (vectors / 2 - 1) * apart : 0);
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v) {
        if (v % 2 == 0) __builtin_prefetch(ahead + v / 2 * apart);
        sums[v] = multiply_add(splat(a[p]), load_floats<format>(b + v / 2 * apart + v % 2 * bytes), sums[v]);
      }
    }
    Finish f = first == 0 ? g.finish : Finish{.addend = g.c, .min = g.finish.min, .max = g.finish.max};
    if (end < g.k) f.min = -INFINITY, f.max = INFINITY;
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v)
      if (const int64_t j = column + v * lanes; j < g.n) finish(sums[v], f, j, g.c, j, g.n - j);
  }
}

template <Format format>
void row_tiles(const Gemm& g, int64_t depth) {
  int64_t column = 0;
  for (; g.n - column > 3 * panel_width; column += 4 * panel_width) row_tile<format, 8>(g, column, depth);
  for (; column < g.n; column += panel_width) row_tile<format, 2>(g, column, depth);
}

inline void row_gemm(const Gemm& g, Format format, int64_t depth) {
  if (format == Format::f32) return row_tiles<Format::f32>(g, depth);
  (format == Format::f16 ? row_tiles<Format::f16> : row_tiles<Format::bf16>)(g, depth);
}

// Calls visit(first) for each `run` entries, taking turns among four parts of them, and asks for what follows each.
template <int64_t run, class Visit>
[[gnu::always_inline]] inline void in_streams(const Lookup& l, Visit visit) {
  const int64_t part = (l.count + 4 * run - 1) / (4 * run) * run;
  for (int64_t start = 0; start < part; start += run)
    for (int64_t first = start; first < l.count; first += part) {
      for (int64_t k = first + run; k < first + 2 * run; ++k)
        for (int64_t at = 0; at < l.width; at += 16) __builtin_prefetch(l.entries + k * l.stride + at);
      visit(first);
    }
}

inline Four folded(Vector x) {
  Four parts[lanes / 4];
  write(parts, x);
#pragma GCC unroll 4
  for (int k = 1; k < lanes / 4; ++k) parts[0] += parts[k];
  return parts[0];
}
inline Four add_neighbours(Four a, Four b) {
  return __builtin_shufflevector(a, b, 0, 2, 4, 6) + __builtin_shufflevector(a, b, 1, 3, 5, 7);
}

[[gnu::flatten]] inline void score(const Lookup& lookup) {
  const Lookup l = lookup;
  in_streams<4>(l, [&](int64_t first) {
    const float* keys[4];
    for (int k = 0; k < 4; ++k) keys[k] = l.entries + std::min(first + k, l.count - 1) * l.stride;
    for (int64_t i = 0; i < l.rows; ++i) {
      Vector sums[4] = {};
      each_vector(l.width, [&](int64_t at, int64_t n) {
        const Vector query = load(l.queries[i] + at, n);
#pragma GCC unroll 4
        for (int k = 0; k < 4; ++k) sums[k] = multiply_add(query, load(keys[k] + at, n), sums[k]);
      });
      const Four four = add_neighbours(add_neighbours(folded(sums[0]), folded(sums[1])),
                                       add_neighbours(folded(sums[2]), folded(sums[3])));
      float* y = l.scores + i * l.scores_stride + first;
      if (first + 4 <= l.count)
        write(y, four);
      else
        for (int k = 0; first + k < l.count; ++k) y[k] = four[k];
    }
  });
}

// Adds `count` entries to `vectors` vectors of a result, or to the first `n` lanes of one.
template <int vectors>
[[gnu::always_inline]] inline void blend_band(const float* shares, const float* entries, int64_t stride, int64_t count,
                                              int64_t n, float* y) {
  Vector sums[vectors];
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v) sums[v] = load(y + v * lanes, n);
  for (int64_t k = 0; k < count; ++k, entries += stride)
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) sums[v] = multiply_add(splat(shares[k]), load(entries + v * lanes, n), sums[v]);
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v) store(y + v * lanes, sums[v], n);
}

[[gnu::flatten]] inline void blend(const Lookup& lookup, float* y) {
  constexpr int64_t run = 4, band = std::min<int64_t>(8, 64 / lanes);
  const Lookup l = lookup;
  std::fill_n(y, l.rows * l.width, 0.0F);
  in_streams<run>(l, [&](int64_t first) {
    const int64_t count = std::min(run, l.count - first);
    for (int64_t i = 0; i < l.rows; ++i) {
      const float *shares = l.scores + i * l.scores_stride + first, *entries = l.entries + first * l.stride;
      int64_t at = 0;
      for (; at + band * lanes <= l.width; at += band * lanes)
        blend_band<band>(shares, entries + at, l.stride, count, lanes, y + i * l.width + at);
      for (; at < l.width; at += lanes)
        blend_band<1>(shares, entries + at, l.stride, count, l.width - at, y + i * l.width + at);
    }
  });
}

[[gnu::flatten]] inline void rotate(const float* x, const float* cosines, const float* sines, int64_t half, float* y) {
  each_vector(half, [&](int64_t k, int64_t n) {
    const Vector a = load(x + k, n), b = load(x + half + k, n);
    store(y + k, a * load(cosines + k, n) - b * load(sines + k, n), n);
    store(y + half + k, b * load(cosines + half + k, n) + a * load(sines + half + k, n), n);
  });
}
