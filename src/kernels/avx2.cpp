// Every header comes before the change of target, so that no shared inline function is built for it.
#include <algorithm>
#include <cstring>

#include "kernels/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,f16c")
#endif

namespace ptec::kernels {
namespace {

#define PTEC_VECTOR_BYTES 32
#include "kernels/vector.inc"

constexpr const char* set_name = "avx2";
inline Vector splat(float x) { return _mm256_set1_ps(x); }
inline Vector multiply_add(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
inline Vector larger(Vector x, Vector limit) { return _mm256_max_ps(x, limit); }
inline Vector smaller(Vector x, Vector limit) { return _mm256_min_ps(x, limit); }
inline Vector square_root(Vector x) { return _mm256_sqrt_ps(x); }
inline Vector load_halves(const void* from) { return _mm256_cvtph_ps(read<__m128i>(from)); }
inline Vector load_bfloats(const void* from) {
  return from_bits(Bits(_mm256_cvtepu16_epi32(read<__m128i>(from))) << 16);
}
inline Integers load_bytes(const int8_t* from) { return Integers(_mm256_cvtepi8_epi32(_mm_loadu_si64(from))); }
inline Shorts load_pairs(const int8_t* from) { return Shorts(_mm256_cvtepi8_epi16(read<__m128i>(from))); }
inline void store_bytes(int8_t* to, Integers x) {
  const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
  _mm_storeu_si64(to, _mm_packs_epi16(shorts, shorts));
}
inline Vector add_pairs(Vector sums, Shorts a, Shorts b) {
  // With intrinsics, the compiler does all the products first, and runs out of registers.
  Vector products;
  asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
  return sums;
}
using QuadSums = Shorts;
inline Shorts quad_products(Octets a, Octets b) { return Shorts(_mm256_maddubs_epi16(__m256i(a), __m256i(b))); }
inline Shorts add_quad_products(Shorts sums, Octets a, Octets b) {
  Shorts products;
  asm volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
  return sums;
}
inline Integers quad_totals(Shorts x) { return Integers(_mm256_madd_epi16(__m256i(x), _mm256_set1_epi16(1))); }

#include "kernels/set.inc"

}  // namespace
}  // namespace ptec::kernels

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif

const ptec::kernels::Set* ptec::kernels::avx2() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &set;
#endif
  return nullptr;
}
