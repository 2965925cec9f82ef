// Products, convolutions and the layouts that they need. Most operands are integers, so that any order of summing is
// exact and no tolerance can hide a lost term.
#include "kernels/kernels_testing.h"

namespace ptec::kernels {
namespace {

// The parts of an Epilogue, as bits. With `in_place`, the addend is the result's own memory.
enum Part : uint8_t { scaled = 1, biased = 2, added = 4, bounded = 8, in_place = 16 };
constexpr int all_parts = scaled | biased | added | bounded;
constexpr int epilogues[] = {0, scaled, biased, added, bounded, all_parts, all_parts | in_place};

// A result, its epilogue, and what it should come to.
struct Layer {
  Guarded<float> y, scales, bias, addend;
  Doubles want;
  Epilogue epilogue;

  Layer(const Guarded<float>& y, const Guarded<float>& scales, const Guarded<float>& bias, const Guarded<float>& addend,
        int parts, float bound)
      : y(y), scales(scales), bias(bias), addend(addend) {
    if (parts & scaled) epilogue.scales = scales;
    if (parts & biased) epilogue.bias = bias;
    if (parts & added) epilogue.addend = parts & in_place ? y : addend;
    if (parts & bounded) epilogue.min = -bound, epilogue.max = 2 * bound;
    for (const float x : y.values()) want.push_back(x);
  }
  // Before the kernel runs.
  void expect(int64_t at, int64_t column, double sum) {
    if (epilogue.scales) sum *= epilogue.scales[column];
    if (epilogue.bias) sum += epilogue.bias[column];
    if (epilogue.addend) sum += epilogue.addend[at];
    want[at] = clamped(sum, epilogue.min, epilogue.max);
  }
};

// The members are the checks that more than one test makes.
class Layers : public Kernels {
 protected:
  Layer layer(int64_t size, int64_t columns, int parts, float bound) {
    return {guard(integers(size, -99, 99)),
            guard(integers(columns, -3, 3)),
            guard(integers(columns, -9, 9)),
            guard(integers(size, -9, 9)),
            parts,
            bound};
  }
  int64_t panels(int64_t n) const { return (n + width - 1) / width; }

  // b [k * group, n] as panels [k, width, group], `step` elements apart.
  template <class T>
  Guarded<T> packed(const std::vector<T>& b, int64_t k, int64_t group, int64_t n, int64_t step) const {
    std::vector<T> all(extent(panels(n), k * width * group, step));
    for (int64_t p = 0; p < k * group; ++p)
      for (int64_t j = 0; j < n; ++j)
        all[j / width * step + (p / group * width + j % width) * group + p % group] = b[p * n + j];
    return guard(all);
  }

  // `run` is an integer kernel that left `floats`, in rows of `columns` that are `stride` apart.
  template <class Run>
  void check_requantization(const Floats& floats, int64_t columns, int64_t stride, Run run) {
    const int64_t size = std::ssize(floats);
    const auto addend = guard(integers<int8_t>(size, -128, 127));
    // Scales that are powers of two keep every step exact, ties included.
    const auto level = [](double x, Quantization r) {
      return std::nearbyint(clamped(x * r.inverse_scale, r.min, r.max));
    };
    for (const bool inner_qdq : {false, true})
      for (const bool adds : {false, true}) {
        std::vector<int8_t> want(size, 77);
        const auto y = guard(want);
        const Requantization r{.y = y,
                               .output = {.inverse_scale = 0x1p-8F, .min = -100.25F, .max = 130},
                               .zero_point = -5,
                               .inner = {.inverse_scale = 0x1p-9F, .min = -120, .max = 135},
                               .inner_scale = inner_qdq ? 0x1p9F : 0,
                               .addend = adds ? addend.data() : nullptr,
                               .addend_zero_point = 3,
                               .addend_scale = 64};
        for (int64_t at = 0; at < size; ++at) {
          const double own = inner_qdq ? level(floats[at], r.inner) * r.inner_scale : floats[at];
          if (at % stride < columns)
            want[at] = static_cast<int8_t>(level(own + (adds ? (addend[at] - 3) * 64 : 0), r.output) - 5);
        }
        run(r);
        ASSERT_EQ(y.values(), want) << columns << " columns, inner QDQ " << inner_qdq << ", adds " << adds;
      }
  }
  void check_requantization(void (*kernel)(const Gemm&), Gemm g, const Floats& floats) {
    if (g.epilogue.addend || std::isfinite(g.epilogue.max)) return;
    check_requantization(floats, g.n, g.c_stride, [&](const Requantization& r) { g.requantization = r, kernel(g); });
  }

  template <class A, class B>
  void check_product(int64_t m, int64_t n, int64_t k, int parts, bool row_scaled = false) {
    constexpr int64_t group = sizeof(B) == 1 ? 2 : 1;
    const int64_t gap = (m + n + k) % 2 * 3, a_stride = k + gap, c_stride = n + gap, step = (k * width + gap) * group;
    const auto a = guard(integers<A>(extent(m, k, a_stride) * group, -255, 255));
    const auto b = integers<B>(k * group * n, -128, 127);
    const auto weights = packed(b, k, group, n, step);
    const auto row_scales = guard(integers(m, 1, 3));
    Layer c = layer(extent(m, n, c_stride), n, parts, 20000);
    for (int64_t i = 0; i < m; ++i)
      for (int64_t j = 0; j < n; ++j) {
        double sum = 0;
        for (int64_t p = 0; p < k * group; ++p) sum += a[i * a_stride * group + p] * b[p * n + j];
        c.expect(i * c_stride + j, j, row_scaled ? sum * row_scales[i] : sum);
      }
    const Gemm g{.m = m,
                 .n = n,
                 .k = k,
                 .a = a.data(),
                 .a_stride = a_stride,
                 .panels = weights.data(),
                 .panel_bytes = step * int64_t{sizeof(B)},
                 .c = c.y,
                 .c_stride = c_stride,
                 .epilogue = c.epilogue,
                 .row_scales = row_scaled ? row_scales.data() : nullptr};
    (group == 2 ? set.gemm_i16 : set.gemm)(g);
    ASSERT_TRUE(near(c.y.values(), c.want)) << "m " << m << ", n " << n << ", k " << k << ", parts " << parts;
    if (group == 2 && k >= 3) check_requantization(set.gemm_i16, g, c.y.values());
  }
  template <class A, class B>
  void check_products() {
    for (const int64_t n : counts_and({0})) {
      for (const int64_t m : {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 16, 31})
        for (const int64_t k : {0, 1, 2, 7, 8}) check_product<A, B>(m, n, k, 0);
      for (const int parts : epilogues)
        for (const int64_t k : {0, 3}) check_product<A, B>(7, n, k, parts), check_product<A, B>(2, n, k, parts);
    }
  }

  // `x` is the range of the input, and `weight` that of the filter.
  template <class T>
  void check_depthwise(DirectConv d, int parts, std::pair<int, int> x = {-128, 127},
                       std::pair<int, int> weight = {-128, 127}) {
    const int64_t reach = d.width + 2 * d.before - (d.taps - 1) * d.dilation, channels = d.channels;
    if (reach < 1) return;
    d.outputs = (reach - 1) / d.stride + 1;
    std::vector<Guarded<T>> input;
    for (int64_t i = 0; i < d.height; ++i) input.push_back(guard(integers<T>(d.width * channels, x.first, x.second)));
    if constexpr (sizeof(T) > 1)
      if (parts & bounded) input.back()[0] = NAN, input.back()[d.width * channels - 1] = INFINITY;
    const auto rows = guard(std::vector<const void*>(input.begin(), input.end()));
    if (d.before > 0) rows[0] = nullptr;
    const auto filter = guard(integers(d.height * d.taps * channels, weight.first, weight.second));
    Layer y = layer(d.outputs * channels, channels, parts, 20000);
    for (int64_t at = 0; at < d.outputs * channels; ++at) {
      const int64_t c = at % channels, left = at / channels * d.stride - d.before;
      double sum = 0;
      for (int64_t i = 0; i < d.height; ++i)
        for (int64_t t = 0, place = left; t < d.taps; ++t, place += d.dilation)
          if (rows[i] && place >= 0 && place < d.width)
            sum += (input[i][place * channels + c] - d.zero_point) * filter[(i * d.taps + t) * channels + c];
      y.expect(at, c, sum);
    }
    const auto padding = guard(std::vector<T>(channels, static_cast<T>(d.zero_point)));
    const std::vector<int8_t> packed = set.depthwise_columns(filter, d.height, d.taps, channels);
    const auto columns = guard(packed);
    d.rows = rows, d.filter = filter, d.padding = padding.data(), d.y = y.y, d.epilogue = y.epilogue;
    if (!packed.empty()) d.filter_columns = columns;
    (sizeof(T) == 1 ? set.depthwise_i8 : set.depthwise)(d);
    ASSERT_TRUE(near(y.y.values(), y.want))
        << "taps " << d.taps << ", stride " << d.stride << ", dilation " << d.dilation << ", before " << d.before
        << ", width " << d.width << ", parts " << parts;
    if (sizeof(T) == 1 && !(parts & (added | bounded)) && (parts || d.width == 8))
      check_requantization(y.y.values(), channels, channels,
                           [&](const Requantization& r) { d.requantization = r, set.depthwise_i8(d); });
  }
  template <class T>
  void check_depthwises(float zero_point) {
    // Taps, stride and dilation: those with loops of their own, then some others.
    const int64_t forms[][3] = {{3, 1, 1}, {3, 2, 1}, {5, 1, 1}, {5, 2, 1}, {7, 1, 1}, {7, 2, 1}, {1, 1, 1},
                                {2, 1, 1}, {3, 3, 1}, {3, 1, 2}, {5, 1, 3}, {3, 2, 2}, {2, 11, 1}};
    for (const auto& [taps, stride, dilation] : forms) {
      DirectConv d{.height = 3, .taps = taps, .stride = stride, .dilation = dilation, .zero_point = zero_point};
      for (const int64_t before : {int64_t{0}, taps / 2 * dilation, taps + 1})
        for (const int64_t pixels : {1, 6, 7, 8, 14, 17}) {
          d.before = before, d.width = pixels, d.channels = lanes + pixels % 3 * (lanes - 1);
          check_depthwise<T>(d, 0);
        }
      d.before = 1, d.width = 9, d.channels = 2 * lanes + 1;
      for (const int parts : epilogues)
        if (!(parts & in_place)) check_depthwise<T>(d, parts);
      check_depthwise<T>(d, scaled | biased);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Sets, Layers, every_set_and_guard(), name_of_case);

TEST_P(Layers, Transpose) {
  for (const int64_t rows : {0, 1, 3, 4, 5, 16, 17, 37})
    for (const int64_t columns : {0, 1, 3, 4, 5, 18})
      for (const int64_t gap : {0, 3}) {
        const int64_t x_stride = columns + gap, y_stride = rows + 2 * gap, size = extent(columns, rows, y_stride);
        const auto x = guard(reals(extent(rows, columns, x_stride))), y = output(size);
        Doubles want(size, untouched);
        for (int64_t i = 0; i < rows; ++i)
          for (int64_t j = 0; j < columns; ++j) want[j * y_stride + i] = x[i * x_stride + j];
        set.transpose(x, x_stride, rows, columns, y, y_stride);
        ASSERT_TRUE(near(y.values(), want)) << rows << " by " << columns;
      }
}

TEST_P(Layers, CopyRuns) {
  for (const int64_t bytes : {0, 1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 33, 64, 65, 100, 255, 256, 300}) {
    const auto x = guard(integers<uint8_t>(extent(3, bytes, bytes + 5), 0, 200));
    std::vector<uint8_t> want(extent(3, bytes, bytes + 2), 255);
    const auto y = guard(want);
    for (int64_t at = 0; at < 3 * bytes; ++at)
      want[at / bytes * (bytes + 2) + at % bytes] = x[at / bytes * (bytes + 5) + at % bytes];
    set.copy_runs(reinterpret_cast<const std::byte*>(x.data()), bytes + 5, 3, bytes,
                  reinterpret_cast<std::byte*>(y.data()), bytes + 2);
    ASSERT_EQ(y.values(), want) << bytes;
  }
}

TEST_P(Layers, Interpolate) {
  const Neighbours neighbours[] = {{0, 1, 0.25F}, {2, 2, 0}, {1, 2, 0.5F}};
  for (const int64_t channels : counts_and({5 * lanes})) {
    const auto x = guard(integers(3 * channels, -99, 99)), y = output(3 * channels);
    Doubles want;
    for (const auto& [first, second, weight] : neighbours)
      for (int64_t c = 0; c < channels; ++c)
        want.push_back(x[first * channels + c] * (1 - weight) + x[second * channels + c] * weight);
    set.interpolate(x, neighbours, 3, channels, y);
    ASSERT_TRUE(near(y.values(), want)) << channels;
  }
}

TEST_P(Layers, Pack) {
  for (const int64_t n : counts_and({0}))
    for (const int64_t k : {0, 1, 4, 7})
      for (const bool transposed : {false, true}) {
        const int64_t stride = (transposed ? k : n) + 3;
        const auto b = guard(reals(transposed ? extent(n, k, stride) : extent(k, n, stride)));
        Floats dense;
        for (int64_t p = 0; p < k; ++p)
          for (int64_t j = 0; j < n; ++j) dense.push_back(b[transposed ? j * stride + p : p * stride + j]);
        const auto y = output(panels(n) * k * width);
        set.pack(b, stride, transposed, k, n, y);
        ASSERT_EQ(y.values(), packed(dense, k, 1, n, k * width).values()) << k << " by " << n;
      }
}

TEST_P(Layers, ExpandFloats) {
  for (const int64_t k : {0, 1, 5}) {
    const auto panel = guard(reals(k * width)), y = output(k * width);
    set.expand(Format::f32, panel.data(), k, nullptr, y);
    EXPECT_EQ(y.values(), panel.values());
  }
}

TEST_P(Layers, ExpandEveryHalf) {
  constexpr int count = 1 << 16;
  std::vector<uint16_t> patterns(count);
  for (int bits = 0; bits < count; ++bits) patterns[bits] = bits;
  const auto panel = guard(patterns);
  const auto y = output(count);
  for (const auto& [format, digits] : {std::pair{Format::f16, 10}, {Format::bf16, 7}}) {
    const int one = 1 << digits, top = 0x7fff >> digits;
    Doubles want;
    for (const int bits : patterns) {
      const int exponent = bits >> digits & top, fraction = bits % one;
      const double size = exponent < top
                              ? std::ldexp(fraction + (exponent ? one : 0), std::max(exponent, 1) - top / 2 - digits)
                          : fraction ? NAN
                                     : INFINITY;
      want.push_back(bits >> 15 ? -size : size);
    }
    set.expand(format, panel.data(), count / width, nullptr, y);
    EXPECT_TRUE(near(y.values(), want)) << digits << " digits";
    EXPECT_TRUE(std::signbit(y[0x8000]));
  }
}

TEST_P(Layers, ExpandIntegers) {
  for (const int64_t k : {0, 1, 3, 200}) {
    const auto panel = guard(integers<int8_t>(k * width, -128, 127));
    const auto scales = guard(reals(width)), from_bytes = output(k * width), from_nibbles = output(2 * k * width);
    Doubles bytes, nibbles;
    for (int64_t at = 0; at < k * width; ++at) bytes.push_back(1.0 * panel[at] * scales[at % width]);
    for (int64_t p = 0; p < 2 * k; ++p)
      for (int64_t j = 0; j < width; ++j) {
        const int byte = static_cast<uint8_t>(panel[p / 2 * width + j]), level = (p % 2 ? byte / 16 : byte % 16) - 8;
        nibbles.push_back(1.0 * level * scales[j]);
      }
    set.expand(Format::i8, panel.data(), k, scales, from_bytes);
    set.expand(Format::i4, panel.data(), 2 * k, scales, from_nibbles);
    EXPECT_TRUE(near(from_bytes.values(), bytes));
    EXPECT_TRUE(near(from_nibbles.values(), nibbles));
  }
}

TEST_P(Layers, Gemm) { check_products<float, float>(); }

TEST_P(Layers, GemmI16) {
  check_products<int16_t, int8_t>();
  for (const int64_t n : counts())
    for (const int parts : {0, all_parts}) check_product<int16_t, int8_t>(13, n, 3, parts, true);
}

TEST_P(Layers, GemmOfBytes) {
  if (!set.gemm_bytes) GTEST_SKIP() << "this set has none";
  for (const int64_t n : counts())
    for (const int64_t m : {1, 2, 3, 4, 5, 6, 12, 13, 31}) {
      const int64_t run = set.byte_run, k = run * (1 + (m + n) % 9), step = (k + 4) * width;
      const int lowest = set.signed_bytes ? -128 : 0;
      const auto levels = integers<int>(m * k, lowest, lowest + 255);
      const auto a = guard(std::vector<uint8_t>(levels.begin(), levels.end()));
      const auto zeros = guard(integers<int32_t>(m, lowest, lowest + 255));
      const auto row_scales = guard(integers(m, 1, 3));
      const auto b = integers<int8_t>(k * n, -128, 127);
      std::vector<int32_t> words(panels(n) * step / 4);
      for (int64_t j = 0; j < n; ++j) {
        int32_t* panel = &words[j / width * step / 4];
        for (int64_t p = 0; p < k; ++p) {
          panel[j % width] += b[p * n + j];
          reinterpret_cast<int8_t*>(panel + width)[(p / run * width + j % width) * run + p % run] = b[p * n + j];
        }
      }
      Layer c = layer(m * n, n, m % 2 ? all_parts : m > 2 ? scaled | biased : 0, 20000);
      for (int64_t i = 0; i < m; ++i)
        for (int64_t j = 0; j < n; ++j) {
          double sum = 0;
          for (int64_t p = 0; p < k; ++p) sum += (levels[i * k + p] - zeros[i]) * b[p * n + j];
          c.expect(i * n + j, j, sum * row_scales[i]);
        }
      const auto weights = guard(words);
      const Gemm g{.m = m,
                   .n = n,
                   .k = k / 4,
                   .a = a.data(),
                   .a_stride = k / 4,
                   .panels = weights.data(),
                   .panel_bytes = step,
                   .c = c.y,
                   .c_stride = n,
                   .epilogue = c.epilogue,
                   .row_scales = row_scales.data(),
                   .row_zeros = zeros.data()};
      set.gemm_bytes(g);
      ASSERT_TRUE(near(c.y.values(), c.want)) << "m " << m << ", n " << n;
      check_requantization(set.gemm_bytes, g, c.y.values());
    }
}

TEST_P(Layers, GemmOfBytesIsExactAtItsGreatestDepth) {
  if (!set.gemm_bytes) GTEST_SKIP() << "this set has none";
  constexpr int64_t k = 1 << 16;
  const int32_t lowest = set.signed_bytes ? -128 : 0;
  std::vector<uint8_t> levels(k, lowest + 255);
  levels.resize(2 * k, lowest);
  std::vector<int32_t> panel(width, -128 * k);
  panel.resize((1 + k / 4) * width, static_cast<int32_t>(0x80808080));
  const int32_t zeros[] = {lowest, lowest + 255};
  const auto c = output(2);
  set.gemm_bytes({.m = 2,
                  .n = 1,
                  .k = k / 4,
                  .a = guard(levels).data(),
                  .a_stride = k / 4,
                  .panels = guard(panel).data(),
                  .panel_bytes = (4 + k) * width,
                  .c = c,
                  .c_stride = 1,
                  .row_zeros = zeros});
  EXPECT_TRUE(near(c.values(), Doubles{255.0 * -128 * k, 255.0 * 128 * k}));
}

TEST_P(Layers, GemmI16IsExactAtTheExtremes) {
  // The last row climbs halfway to the limit and comes back to one weight, which sums in floats would miss.
  constexpr int64_t k = 1 << 15;
  const int64_t n = lanes + 1;
  std::vector<int16_t> levels;
  for (const int level : {255, 255, -255, -255, 255, -255}) levels.insert(levels.end(), k, level);
  levels[4 * k] = 254;
  std::vector<int8_t> weights(2 * k * width, -128);
  for (int64_t p = 0; p < k; ++p) weights[2 * p * width] = weights[2 * p * width + 1] = 127;
  const auto c = output(3 * n);
  set.gemm_i16({.m = 3,
                .n = n,
                .k = k,
                .a = guard(levels).data(),
                .a_stride = k,
                .panels = guard(weights).data(),
                .panel_bytes = 2 * k * width,
                .c = c,
                .c_stride = n});
  Doubles want;
  for (const double row : {255.0 * 2 * k, -255.0 * 2 * k, -1.0})
    for (int64_t j = 0; j < n; ++j) want.push_back(row * (j == 0 ? 127 : -128));
  EXPECT_TRUE(near(c.values(), want));
}

TEST_P(Layers, GemmKeepsNansAndInfinitiesInTheirRows) {
  for (const int64_t n : counts())
    for (const float bound : {INFINITY, 6.0F}) {
      const auto a = guard(Floats{1, NAN, INFINITY, 1, 1, -INFINITY, INFINITY, -INFINITY, 1, 2}), c = output(5 * n);
      const auto b = packed(Floats(2 * n, 1), 2, 1, n, 2 * width);
      set.gemm({.m = 5,
                .n = n,
                .k = 2,
                .a = a.data(),
                .a_stride = 2,
                .panels = b.data(),
                .panel_bytes = 8 * width,
                .c = c,
                .c_stride = n,
                .epilogue = {.min = -bound, .max = bound}});
      Doubles want;
      for (const float row : {NAN, bound, -bound, NAN, 3.0F}) want.insert(want.end(), n, row);
      EXPECT_TRUE(near(c.values(), want));
    }
}

TEST_P(Layers, ProductsAreTheSameHoweverTheyAreCut) {
  const int64_t m = 17, n = 3 * width, k = 33;
  const auto a = guard(reals(m * k)), b = guard(reals(k * n)), addend = guard(reals(m * n));
  const auto scales = guard(reals(n)), bias = guard(reals(n)), row_scales = guard(reals(m));
  const auto levels = guard(integers<int16_t>(2 * m * k, -255, 255));
  const auto pairs = guard(integers<int8_t>(2 * k * n, -128, 127));
  for (const bool integer : {false, true}) {
    // Only the first `columns`, in blocks of `height` by `span`.
    const auto product = [&](int64_t columns, int64_t height, int64_t span) {
      const auto c = output(m * n);
      for (int64_t i = 0; i < m; i += height)
        for (int64_t j = 0; j < columns; j += span) {
          Gemm g{.m = std::min(height, m - i),
                 .n = std::min(span, columns - j),
                 .k = k,
                 .a = &a[i * k],
                 .a_stride = k,
                 .panels = &b[j * k],
                 .panel_bytes = 4 * k * width,
                 .c = &c[i * n + j],
                 .c_stride = n,
                 .epilogue = {.scales = &scales[j], .bias = &bias[j], .addend = &addend[i * n + j]}};
          if (integer)
            g.a = &levels[2 * i * k], g.panels = &pairs[2 * j * k], g.panel_bytes /= 2, g.row_scales = &row_scales[i];
          (integer ? set.gemm_i16 : set.gemm)(g);
        }
      return c.values();
    };
    const Floats whole = product(n, m, n);
    for (const int64_t columns : counts_and({n})) {
      Floats want = whole;
      for (int64_t i = 0; i < m; ++i) std::fill_n(want.begin() + i * n + columns, n - columns, untouched);
      for (const int64_t height : {1, 2, 3, 5, 7, 17})
        ASSERT_EQ(product(columns, height, height % 2 ? width : 2 * width), want) << height << " by " << columns;
    }
  }
}

TEST_P(Layers, Depthwise) { check_depthwises<float>(0); }

TEST_P(Layers, IntegerDepthwise) { check_depthwises<int8_t>(-7); }

TEST_P(Layers, IntegerDepthwiseIsExactAtTheExtremes) {
  for (const int64_t taps : {3, 5, 7, 9})
    for (const int level : {-128, 127})
      for (const int weight : {-128, 127})
        check_depthwise<int8_t>({.height = taps,
                                 .taps = taps,
                                 .stride = 1,
                                 .dilation = 1,
                                 .width = taps + 7,
                                 .channels = 2 * lanes + 1,
                                 .zero_point = -1.0F - level},
                                0, {level, level}, {weight, weight});
}

TEST_P(Layers, WinogradIsAConvolution) {
  // 24 times the filter's transform, for the points 0, 1, -1, 2, -2 and infinity. Weights that are multiples of 9 keep
  // everything a small multiple of 1 / 64, and so exact.
  constexpr int g[6][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 24}};
  for (const int64_t channels : counts())
    for (const int parts : epilogues) {
      const int64_t stride = channels + 3, size = extent(36, channels, stride);
      std::vector<Guarded<float>> pixels;
      for (int at = 0; at < 36; ++at) pixels.push_back(guard(integers(channels, -3, 3)));
      const auto rows = output(size);
      set.winograd_in(guard(std::vector<const float*>(pixels.begin(), pixels.end())), channels, rows, stride);

      const Floats filter = integers(9 * channels, -2, 2);
      for (int64_t at = 0; at < size; ++at) {
        const int64_t row = at / stride, c = at % stride;
        if (c >= channels) {
          ASSERT_EQ(rows[at], untouched);
          continue;
        }
        float weight = 0;
        for (int t = 0; t < 9; ++t) {
          const int factor = g[row / 6][t / 3] * g[row % 6][t % 3];
          weight += factor * filter[t * channels + c];
        }
        rows[at] *= weight / 64;
      }

      // Backwards, and with some left out if there is a bias.
      Sizes offsets;
      for (int at = 0; at < 16; ++at) offsets.push_back(parts & biased && at % 3 == 1 ? -1 : (15 - at) * stride);
      Layer y = layer(extent(16, channels, stride), channels, parts, 50);
      for (int at = 0; at < 16; ++at)
        for (int64_t c = 0; c < channels && offsets[at] >= 0; ++c) {
          double sum = 0;
          for (int t = 0; t < 9; ++t)
            sum += pixels[(at / 4 + t / 3) * 6 + at % 4 + t % 3][c] * filter[t * channels + c];
          y.expect(offsets[at] + c, c, 9 * sum);
        }
      set.winograd_out(rows, stride, channels, guard(offsets), y.y, y.epilogue);
      ASSERT_TRUE(near(y.y.values(), y.want)) << channels << " channels, parts " << parts;
    }
}

}  // namespace
}  // namespace ptec::kernels
