#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

namespace ptec::kernels {
namespace {

#ifdef __aarch64__
#include "kernels/neon.inc"

constexpr const char* set_name = "neon";
#else
#define PTEC_VECTOR_BYTES 16
#include "kernels/vector.inc"

constexpr const char* set_name = "portable";
inline Vector splat(float x) { return Vector{x, x, x, x}; }
inline Vector multiply_add(Vector a, Vector b, Vector c) { return a * b + c; }
inline Vector larger(Vector x, Vector limit) { return x > limit ? x : limit; }
inline Vector smaller(Vector x, Vector limit) { return x < limit ? x : limit; }
inline Vector square_root(Vector x) {
  return Vector{std::sqrt(x[0]), std::sqrt(x[1]), std::sqrt(x[2]), std::sqrt(x[3])};
}
// Scaling by a power of two moves the exponent, of subnormal numbers too.
inline Vector load_halves(const void* from) {
  const Bits half = __builtin_convertvector(read<LanesOf<uint16_t> >(from), Bits), magnitude = (half & 0x7fffU) << 13;
  const Bits finite = bits_of(from_bits(magnitude) * 0x1p112F);
  return from_bits((magnitude >= 0x0f800000U ? magnitude | 0x7f800000U : finite) | (half & 0x8000U) << 16);
}
inline Vector load_bfloats(const void* from) {
  return from_bits(__builtin_convertvector(read<LanesOf<uint16_t> >(from), Bits) << 16);
}
inline Integers load_bytes(const int8_t* from) { return Integers{from[0], from[1], from[2], from[3]}; }
inline Shorts load_pairs(const int8_t* from) { return __builtin_convertvector(read<PairsOfBytes>(from), Shorts); }
inline void store_bytes(int8_t* to, Integers x) { write(to, __builtin_convertvector(x, LanesOf<int8_t>)); }
inline Vector add_pairs(Vector sums, Shorts a, Shorts b) {
  // No product is beyond 16 bits.
  const auto products = reinterpret_cast<Integers>(a * b);
  return Vector(Integers(sums) + (products >> 16) + (products << 16 >> 16));
}
#endif

using QuadSums = Shorts;
inline Shorts quad_products(Octets a, Octets b) {
  return (Shorts(a) & 255) * (Shorts(b) << 8 >> 8) + (Shorts(a) >> 8 & 255) * (Shorts(b) >> 8);
}
inline Shorts add_quad_products(Shorts sums, Octets a, Octets b) { return sums + quad_products(a, b); }
inline Integers quad_totals(Shorts x) { return (Integers(x) >> 16) + (Integers(x) << 16 >> 16); }

#include "kernels/set.inc"

}  // namespace

const Set& portable() { return set; }

}  // namespace ptec::kernels
