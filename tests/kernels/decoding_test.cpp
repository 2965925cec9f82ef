// The kernels for language models. Operands are integers, so that results are exact.
#include <bit>
#include <cstring>

#include "kernels/kernels_testing.h"

namespace ptec::kernels {
namespace {

using Octets = std::vector<uint8_t>;

template <class T>
void append(Octets& to, T value) {
  to.resize(to.size() + sizeof value);
  std::memcpy(&to[to.size() - sizeof value], &value, sizeof value);
}
void append_float(Octets& to, float value, Format format) {
  format == Format::f32 ? append(to, value) : append(to, static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16));
}

class Decoding : public Kernels {
 protected:
  // With `extreme`, every 16-bit sum is as far from zero as it can be.
  void check_int4(int64_t m, int64_t n, int64_t k, Format format, bool extreme = false) {
    const int64_t padded = (n + width - 1) / width * width, groups = k / int4_group;
    const Octets levels = integers<uint8_t>(m * k, extreme ? 255 : 0, 255);
    const std::vector<int> weights = integers<int>(padded * k, -8, extreme ? -8 : 7);
    const Floats scales = integers(padded * groups, -3, 3), bias = integers(n, -9, 9);
    const auto real = [&](int64_t j, int64_t p) { return scales[j * groups + p / int4_group] * weights[j * k + p]; };
    Octets a, panels;
    for (int64_t first = 0; first < n; first += width) {
      for (int64_t j = first; j < first + width; ++j) {
        float sum = 0;
        for (int64_t p = 0; p < k; ++p) sum += real(j, p);
        append(panels, sum);
      }
      for (int64_t g = 0; g < groups; ++g) {
        for (int64_t j = first; j < first + width; ++j) append_float(panels, scales[j * groups + g], format);
        for (int64_t at = 0; at < 16 * width; ++at) {
          const int* low = &weights[(first + at / 4 % width) * k + g * int4_group + at / 4 / width * 8 + at % 4];
          panels.push_back(((low[0] + 8) | (low[4] + 8) << 4) ^ (set.signed_bytes ? 0x88 : 0));
        }
      }
    }
    Doubles want;
    for (int64_t i = 0; i < m; ++i) {
      const RowScale own{i % 2 ? 0.5F : 2, static_cast<float>(-17 * i)};
      const int shift = set.signed_bytes ? 128 : 0;
      for (int64_t p = 0; p < k; ++p) a.push_back(levels[i * k + p] - shift);
      append(a, RowScale{own.scale, own.offset + static_cast<float>(shift)});
      for (int64_t j = 0; j < n; ++j) {
        want.push_back(bias[j]);
        for (int64_t p = 0; p < k; ++p) want.back() += (levels[i * k + p] + own.offset) * own.scale * real(j, p);
      }
    }
    const auto y = output(m * n);
    set.int4_gemm({.m = m,
                   .n = n,
                   .k = k,
                   .a = guard(a),
                   .a_stride = k + 8,
                   .panels = guard(panels),
                   .panel_bytes = std::ssize(panels) * width / padded,
                   .c = y,
                   .c_stride = n,
                   .epilogue = {.bias = guard(bias)}},
                  format, guard(Octets(2 * k * width)));
    EXPECT_TRUE(near(y.values(), want)) << m << " x " << n << " x " << k;
  }
};
INSTANTIATE_TEST_SUITE_P(Sets, Decoding, every_set_and_guard(), name_of_case);

TEST_P(Decoding, Int4Gemm) {
  for (const int64_t n : counts()) check_int4(1, n, 32, Format::bf16), check_int4(4, n, 32, Format::f32);
  for (const int64_t m : {1, 2, 3, 5, 6, 7, 11, 13}) check_int4(m, width + 1, 96, m % 2 ? Format::f32 : Format::bf16);
  for (const int64_t m : {1, 2}) check_int4(m, 7 * width - 1, 64, Format::bf16);
  for (const int64_t m : {1, 5}) check_int4(m, width, 64, Format::bf16, true);
}

TEST_P(Decoding, RowGemm) {
  constexpr int64_t k = 7;
  for (const Format format : {Format::f32, Format::bf16})
    for (const int64_t n : counts_and({3 * width + 1, 5 * width})) {
      const int64_t count = (n + width - 1) / width;
      const Floats a = integers(k, -9, 9), b = integers(count * k * width, -9, 9), bias = integers(n, -9, 9);
      Octets panels;
      for (const float x : b) append_float(panels, x, format);
      Doubles want(bias.begin(), bias.end());
      for (int64_t j = 0; j < n; ++j) {
        for (int64_t p = 0; p < k; ++p) want[j] += a[p] * b[(j / width * k + p) * width + j % width];
        want[j] = clamped(want[j], -40, 50);
      }
      const auto y = output(n);
      set.row_gemm({.m = 1,
                    .n = n,
                    .k = k,
                    .a = guard(a),
                    .a_stride = k,
                    .panels = guard(panels),
                    .panel_bytes = std::ssize(panels) / count,
                    .c = y,
                    .c_stride = n,
                    .epilogue = {.bias = guard(bias), .min = -40, .max = 50}},
                   format, 3);
      EXPECT_TRUE(near(y.values(), want)) << n;
    }
}

TEST_P(Decoding, AttentionScoresAndValues) {
  for (const int64_t size : counts_and({64, 131}))
    for (const int64_t count : {1, 4, 19}) {
      const int64_t stride = size + 3;
      const auto queries = guard(integers(2 * size, -5, 5)),
                 entries = guard(integers(extent(count, size, stride), -5, 5));
      const auto scores = output(2 * count), y = output(2 * size);
      Doubles want_scores(2 * count), want(2 * size);
      for (int64_t at = 0; at < 2 * count; ++at) {
        const float* entry = entries + at % count * stride;
        for (int64_t p = 0; p < size; ++p) want_scores[at] += queries[at / count * size + p] * entry[p];
        for (int64_t p = 0; p < size; ++p) want[at / count * size + p] += want_scores[at] * entry[p];
      }
      const float* rows[] = {queries, queries + size};
      const KvBlock lookup{.rows = 2,
                           .count = count,
                           .width = size,
                           .queries = rows,
                           .entries = entries,
                           .stride = stride,
                           .scores = scores,
                           .scores_stride = count};
      set.attention_scores(lookup);
      set.attention_values(lookup, y);
      EXPECT_TRUE(near(scores.values(), want_scores)) << count << " x " << size;
      EXPECT_TRUE(near(y.values(), want)) << count << " x " << size;
    }
}

TEST_P(Decoding, Rope) {
  for (const int64_t half : counts()) {
    const Floats x = integers(2 * half, -9, 9), c = integers(2 * half, -9, 9), s = integers(2 * half, -9, 9);
    Doubles want;
    for (int64_t k = 0; k < 2 * half; ++k) want.push_back(x[k] * c[k] + (k < half ? -x[k + half] : x[k - half]) * s[k]);
    const auto y = output(2 * half);
    set.rope(guard(x), guard(c), guard(s), half, y);
    EXPECT_TRUE(near(y.values(), want)) << half;
  }
}

TEST_P(Decoding, QuantizeU8) {
  const Floats x = integers(3 * int4_group, -300, 400);
  const auto y = guard(Octets(x.size()));
  set.quantize_u8(guard(x), std::ssize(x), {.inverse_scale = 0.5F, .min = -100, .max = 155}, y);
  for (size_t k = 0; k < x.size(); ++k) EXPECT_EQ(y[k], clamped(std::nearbyint(x[k] / 2), -100, 155) + 100) << x[k];
}

}  // namespace
}  // namespace ptec::kernels
