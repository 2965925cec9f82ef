// Every header comes before the change of target, so that no shared inline function is built for it.
#include <algorithm>
#include <cstring>

#include "kernels/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,fma"))), \
                             apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,fma")
#endif

namespace ptec::kernels {
namespace {

#include "kernels/avx512.inc"

inline Vector add_pairs(Vector sums, Shorts a, Shorts b) {
  return Vector(_mm512_dpwssd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}
inline Vector add_fours(Vector sums, Vector a, Vector b) {
  return Vector(_mm512_dpbusd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}
using QuadSums = Integers;
inline Integers add_quad_products(Integers sums, Octets a, Octets b) {
  return Integers(_mm512_dpbusd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}
inline Integers quad_products(Octets a, Octets b) { return add_quad_products(Integers{}, a, b); }
inline Integers quad_totals(Integers sums) { return sums; }

// clang-format off
#include "kernels/memory.inc"
#include "kernels/tile.inc"
#include "kernels/gemm.inc"
#include "kernels/int4_panel.inc"
#include "kernels/int4.inc"
// clang-format on

}  // namespace
}  // namespace ptec::kernels

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif

const ptec::kernels::Set* ptec::kernels::avx512_vnni() {
#ifdef __x86_64__
  if (avx512() && __builtin_cpu_supports("avx512vnni")) {
    static const Set set = [] {
      Set wider = *avx512();
      wider.name = "avx512-vnni";
      wider.gemm_i16 = gemm<Operands::i16>;
      wider.gemm_bytes = gemm<Operands::u8>;
      wider.int4_gemm = int4_gemm;
      return wider;
    }();
    return &set;
  }
#endif
  return nullptr;
}
