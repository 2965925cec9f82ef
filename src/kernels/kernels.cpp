#include "kernels/kernels.h"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace ptec::kernels {
namespace {

std::atomic<const Set*> forced;

// One panel of one group. Every activation is the highest, and column j's weights are all j % 16 - 8.
bool multiplies_int4(const Set& set, int64_t m) {
  const int64_t n = set.panel_width, k = int4_group, stride = k + sizeof(RowScale);
  const auto weight = [](int64_t j) { return static_cast<float>(j % 16 - 8); };
  std::vector<float> panel(6 * n, 1), c(m * n);
  for (int64_t j = 0; j < n; ++j) panel[j] = weight(j) * k;
  for (int64_t quad = 0; quad < 4 * n; ++quad)
    std::memset(&panel[2 * n + quad], static_cast<int>(quad % n % 16 * 17) ^ (set.signed_bytes ? 0x88 : 0), 4);
  const int highest = set.signed_bytes ? 127 : 255;
  std::vector<uint8_t> levels(m * stride, highest), scratch(2 * k * n);
  const RowScale row_scale{2, static_cast<float>(200 - highest)};
  for (int64_t i = 0; i < m; ++i) std::memcpy(&levels[i * stride + k], &row_scale, sizeof row_scale);
  set.int4_gemm({.m = m,
                 .n = n,
                 .k = k,
                 .a = levels.data(),
                 .a_stride = stride,
                 .panels = panel.data(),
                 .panel_bytes = 24 * n,
                 .c = c.data(),
                 .c_stride = n},
                Format::f32, scratch.data());
  for (int64_t at = 0; at < m * n; ++at)
    if (c[at] != 400 * k * weight(at % n)) return false;
  return true;
}

// Products that would saturate in pairs: eight of the highest byte, less a zero of 5, by weights that are all -128.
bool multiplies_bytes(const Set& set) {
  const int64_t n = set.panel_width;
  const int32_t highest = set.signed_bytes ? 127 : 255, zero = 5;
  const std::vector<uint8_t> levels(8, highest);
  std::vector<int32_t> panel(3 * n, 8 * -128);
  std::memset(&panel[n], -128, 8 * n);
  std::vector<float> c(n);
  set.gemm_bytes({.m = 1,
                  .n = n,
                  .k = 2,
                  .a = levels.data(),
                  .a_stride = 2,
                  .panels = panel.data(),
                  .panel_bytes = 12 * n,
                  .c = c.data(),
                  .c_stride = n,
                  .row_zeros = &zero});
  return std::ranges::count(c, 8 * (highest - zero) * -128) == n;
}

}  // namespace

std::vector<const Set*> available() {
  std::vector<const Set*> sets{avx512_vnni(), avx512(), avx2(), neon_i8mm(), neon_dotprod(), &portable()};
  std::erase(sets, nullptr);
  return sets;
}

// Sizes that leave a part of a tile and of a vector, and integers that a saturating product would get wrong.
bool passes_self_test(const Set& set) {
  constexpr int64_t m = 7, n = 37, k = 6;
  const int64_t width = set.panel_width, padded = round_up(n, width);
  std::vector<float> a(m * k), b(k * n), panels(k * padded), c(m * n), integer_c(m * n), activated(m * n);
  std::vector<int16_t> levels(m * k);
  std::vector<int8_t> pairs(k * padded);
  for (int64_t i = 0; i < m * k; ++i) a[i] = levels[i] = static_cast<int16_t>(255 - i * i % 511);
  for (int64_t p = 0; p < k; ++p)
    for (int64_t j = 0; j < n; ++j) {
      const int64_t level = (p * n + j) * 7 % 256 - 128;
      b[p * n + j] = static_cast<float>(level);
      pairs[j / width * k * width + (p / 2 * width + j % width) * 2 + p % 2] = static_cast<int8_t>(level);
    }
  set.pack(b.data(), n, false, k, n, panels.data());
  set.gemm({.m = m,
            .n = n,
            .k = k,
            .a = a.data(),
            .a_stride = k,
            .panels = panels.data(),
            .panel_bytes = k * width * 4,
            .c = c.data(),
            .c_stride = n});
  set.gemm_i16({.m = m,
                .n = n,
                .k = k / 2,
                .a = levels.data(),
                .a_stride = k / 2,
                .panels = pairs.data(),
                .panel_bytes = k * width,
                .c = integer_c.data(),
                .c_stride = n});
  const float shrink = 1e-4F;
  set.mul(c.data(), 1, &shrink, 0, m * n, activated.data());
  set.tanh(activated.data(), m * n, activated.data());
  for (int64_t at = 0; at < m * n; ++at) {
    float sum = 0;
    for (int64_t p = 0; p < k; ++p) sum += a[at / n * k + p] * b[p * n + at % n];
    if (c[at] != sum || integer_c[at] != sum || !(std::abs(activated[at] - std::tanh(sum * shrink)) < 1e-5F))
      return false;
  }
  return multiplies_int4(set, 1) && multiplies_int4(set, 3) && (!set.gemm_bytes || multiplies_bytes(set));
}

const Set& chosen() {
  if (const Set* set = forced) return *set;
  static const Set& best = []() -> const Set& {
    for (const Set* set : available())
      if (passes_self_test(*set)) return *set;
    return portable();
  }();
  return best;
}

void force(const Set* set) { forced = set; }

}  // namespace ptec::kernels
