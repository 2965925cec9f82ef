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
    Epilogue f = first == 0 ? g.epilogue : Epilogue{.addend = g.c, .min = g.epilogue.min, .max = g.epilogue.max};
    if (end < g.k) f.min = -INFINITY, f.max = INFINITY;
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v)
      if (const int64_t j = column + v * lanes; j < g.n) store_result(sums[v], f, j, g.c, j, g.n - j);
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

template <class Entry>
[[gnu::always_inline]] inline const Entry* entries_of(const KvBlock& l) {
  if constexpr (sizeof(Entry) == sizeof(float))
    return l.entries;
  else
    return l.halves;
}

// Prefetches what lies `at` into an entry a little further on than `k`.
template <class Entry>
[[gnu::always_inline]] inline void prefetch_entry(const KvBlock& l, int64_t k, int64_t at) {
  __builtin_prefetch(entries_of<Entry>(l) + (k + 32 / sizeof(Entry)) * l.stride + at);
}

inline float real(const float* entry) { return *entry; }
inline float real(const uint16_t* entry) { return load(entry, 1)[0]; }

inline Four fold_to_four(Vector x) {
  Four parts[lanes / 4];
  write(parts, x);
#pragma GCC unroll 4
  for (int k = 1; k < lanes / 4; ++k) parts[0] += parts[k];
  return parts[0];
}
inline Four add_neighbours(Four a, Four b) {
  return __builtin_shufflevector(a, b, 0, 2, 4, 6) + __builtin_shufflevector(a, b, 1, 3, 5, 7);
}

// Several queries at a time share the loads of each four keys.
template <class Entry, int height>
[[gnu::flatten]] void score_rows(const KvBlock& lookup, int64_t row) {
  const KvBlock l = lookup;
  for (int64_t first = 0; first < l.count; first += 4) {
    const Entry* keys[4];
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) keys[k] = entries_of<Entry>(l) + std::min(first + k, l.count - 1) * l.stride;
    Vector sums[height][4] = {};
    int64_t at = 0;
    for (; at + lanes <= l.width; at += lanes) {
      prefetch_entry<Entry>(l, first, 4 * at);
      prefetch_entry<Entry>(l, first, 4 * at + 2 * lanes);
#pragma GCC unroll 12
      for (int k = 0; k < 4 * height; ++k) {
        Vector& sum = sums[k % height][k / height];
        sum = multiply_add(load(l.queries[row + k % height] + at), load(keys[k / height] + at), sum);
      }
    }
#pragma GCC unroll 3
    for (int i = 0; i < height; ++i) {
      Four four = add_neighbours(add_neighbours(fold_to_four(sums[i][0]), fold_to_four(sums[i][1])),
                                 add_neighbours(fold_to_four(sums[i][2]), fold_to_four(sums[i][3])));
      for (int64_t p = at; p < l.width; ++p)
        four +=
            Four{real(keys[0] + p), real(keys[1] + p), real(keys[2] + p), real(keys[3] + p)} * l.queries[row + i][p];
      float* y = l.scores + (row + i) * l.scores_stride + first;
      if (first + 4 <= l.count)
        write(y, four);
      else
        for (int k = 0; first + k < l.count; ++k) y[k] = four[k];
    }
  }
}

template <class Entry>
void score_block(const KvBlock& l) {
  for (int64_t row = 0; row < l.rows; row += 3)
    (l.rows - row == 1   ? score_rows<Entry, 1>
     : l.rows - row == 2 ? score_rows<Entry, 2>
                         : score_rows<Entry, 3>)(l, row);
}

inline void attention_scores(const KvBlock& l) { (l.halves ? score_block<uint16_t> : score_block<float>)(l); }

// Adds entries `first` to `end` to `vectors` vectors of some results from `at` on, or to the first `n` lanes of one.
template <class Entry, int height, int vectors>
[[gnu::always_inline]] inline void sum_values_band(const KvBlock& l, int64_t row, int64_t first, int64_t end,
                                                   int64_t at, int64_t n, float* y) {
  Vector sums[height * vectors];
  const auto place = [&](int k) { return y + (row + k % height) * l.width + at + k / height * lanes; };
#pragma GCC unroll 12
  for (int k = 0; k < height * vectors; ++k) sums[k] = load(place(k), n);
  for (int64_t entry = first; entry < end; ++entry) {
    prefetch_entry<Entry>(l, entry, at);
    prefetch_entry<Entry>(l, entry, at + vectors * lanes / 2);
#pragma GCC unroll 12
    for (int k = 0; k < height * vectors; ++k)
      sums[k] = multiply_add(splat(l.scores[(row + k % height) * l.scores_stride + entry]),
                             load(entries_of<Entry>(l) + entry * l.stride + at + k / height * lanes, n), sums[k]);
  }
#pragma GCC unroll 12
  for (int k = 0; k < height * vectors; ++k) store(place(k), sums[k], n);
}

template <class Entry, int height>
[[gnu::flatten]] void sum_values_rows(const KvBlock& lookup, int64_t row, float* y) {
  constexpr int64_t run = 16;
  const KvBlock l = lookup;
  for (int64_t first = 0; first < l.count; first += run) {
    const int64_t end = std::min(first + run, l.count);
    int64_t at = 0;
    for (; at + 4 * lanes <= l.width; at += 4 * lanes)
      sum_values_band<Entry, height, 4>(l, row, first, end, at, lanes, y);
    for (; at < l.width; at += lanes) sum_values_band<Entry, height, 1>(l, row, first, end, at, l.width - at, y);
  }
}

template <class Entry>
void sum_values_block(const KvBlock& l, float* y) {
  std::fill_n(y, l.rows * l.width, 0.0F);
  for (int64_t row = 0; row < l.rows; row += 3)
    (l.rows - row == 1   ? sum_values_rows<Entry, 1>
     : l.rows - row == 2 ? sum_values_rows<Entry, 2>
                         : sum_values_rows<Entry, 3>)(l, row, y);
}

inline void attention_values(const KvBlock& l, float* y) {
  (l.halves ? sum_values_block<uint16_t> : sum_values_block<float>)(l, y);
}

[[gnu::flatten]] inline void rope(const float* x, const float* cosines, const float* sines, int64_t half, float* y) {
  each_vector(half, [&](int64_t k, int64_t n) {
    const Vector a = load(x + k, n), b = load(x + half + k, n);
    store(y + k, a * load(cosines + k, n) - b * load(sines + k, n), n);
    store(y + half + k, b * load(cosines + half + k, n) + a * load(sines + half + k, n), n);
  });
}
