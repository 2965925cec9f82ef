// Every header comes before the change of target, so that no shared inline function is built for it.
#include <algorithm>
#include <cstring>

#include "kernels/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,fma")
#endif

namespace ptec::kernels {
namespace {

#include "kernels/avx512.inc"

constexpr const char* set_name = "avx512";
inline Vector add_pairs(Vector sums, Shorts a, Shorts b) {
  return Vector(Integers(sums) + Integers(_mm512_madd_epi16(__m512i(a), __m512i(b))));
}
using QuadSums = Shorts;
inline Shorts quad_products(Octets a, Octets b) { return Shorts(_mm512_maddubs_epi16(__m512i(a), __m512i(b))); }
inline Shorts add_quad_products(Shorts sums, Octets a, Octets b) { return sums + quad_products(a, b); }
inline Integers quad_totals(Shorts x) { return Integers(_mm512_madd_epi16(__m512i(x), _mm512_set1_epi16(1))); }

#include "kernels/set.inc"

}  // namespace
}  // namespace ptec::kernels

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif

const ptec::kernels::Set* ptec::kernels::avx512() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    return &set;
#endif
  return nullptr;
}
