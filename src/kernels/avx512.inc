// What AVX-512 has with VNNI and without.
#define PTEC_VECTOR_BYTES 64
#include "kernels/vector.inc"

// The forms with a mask of zeros are for g++ 12, which warns about the inside of the plain ones.
inline Vector splat(float x) { return _mm512_set1_ps(x); }
inline Vector multiply_add(Vector a, Vector b, Vector c) { return _mm512_fmadd_ps(a, b, c); }
inline Vector larger(Vector x, Vector limit) { return _mm512_maskz_max_ps(0xffff, x, limit); }
inline Vector smaller(Vector x, Vector limit) { return _mm512_maskz_min_ps(0xffff, x, limit); }
inline Vector square_root(Vector x) { return _mm512_maskz_sqrt_ps(0xffff, x); }
inline Vector load_halves(const void* from) { return _mm512_maskz_cvtph_ps(0xffff, read<__m256i>(from)); }
inline Vector load_bfloats(const void* from) {
  return from_bits(Bits(_mm512_maskz_cvtepu16_epi32(0xffff, read<__m256i>(from))) << 16);
}
inline Integers load_bytes(const int8_t* from) {
  return Integers(_mm512_maskz_cvtepi8_epi32(0xffff, read<__m128i>(from)));
}
inline Shorts load_pairs(const int8_t* from) { return Shorts(_mm512_cvtepi8_epi16(read<__m256i>(from))); }
inline void store_bytes(int8_t* to, Integers x) { write(to, _mm512_maskz_cvtepi32_epi8(0xffff, __m512i(x))); }
inline __mmask16 first_lanes(int64_t count) { return static_cast<__mmask16>(count > 0 ? (1U << count) - 1 : 0); }
inline Vector load_part(const float* from, int64_t count, float fill) {
  return _mm512_mask_loadu_ps(splat(fill), first_lanes(count), from);
}
inline void store_part(float* to, Vector x, int64_t count) { _mm512_mask_storeu_ps(to, first_lanes(count), x); }
inline Integers load_part(const int8_t* from, int64_t count) {
  return Integers(_mm512_maskz_cvtepi8_epi32(0xffff, _mm_maskz_loadu_epi8(first_lanes(count), from)));
}
inline void store_part(int8_t* to, Integers x, int64_t count) {
  _mm_mask_storeu_epi8(to, first_lanes(count), _mm512_maskz_cvtepi32_epi8(0xffff, __m512i(x)));
}
