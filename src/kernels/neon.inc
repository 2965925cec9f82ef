// What every AArch64 CPU has.
#define PTEC_VECTOR_BYTES 16
#include "kernels/vector.inc"

inline Vector splat(float x) { return vdupq_n_f32(x); }
inline Vector multiply_add(Vector a, Vector b, Vector c) { return vfmaq_f32(c, a, b); }
inline Vector square_root(Vector x) { return vsqrtq_f32(x); }
inline Vector load_halves(const void* from) { return vcvt_f32_f16(vreinterpret_f16_u16(read<uint16x4_t>(from))); }
inline Vector load_bfloats(const void* from) { return Vector(vshll_n_u16(read<uint16x4_t>(from), 16)); }
inline Integers load_bytes(const int8_t* from) {
  return vmovl_s16(vget_low_s16(vmovl_s8(int8x8_t(vdup_n_s32(read<int32_t>(from))))));
}
inline Shorts load_pairs(const int8_t* from) { return vmovl_s8(vld1_s8(from)); }
inline void store_bytes(int8_t* to, Integers x) {
  const int16x8_t shorts = vuzp1q_s16(int16x8_t(x), int16x8_t(x));
  write(to, vget_lane_s32(int32x2_t(vmovn_s16(shorts)), 0));
}

// As memory.inc describes them, for quiet NaNs.
inline Vector larger(Vector x, Vector limit) { return vmaxnmq_f32(x, limit); }
inline Vector smaller(Vector x, Vector limit) { return vminnmq_f32(x, limit); }
inline Vector at_least(Vector x, Vector limit) { return vmaxq_f32(x, limit); }
inline Vector at_most(Vector x, Vector limit) { return vminq_f32(x, limit); }
inline Vector nearest(Vector x) { return vrndnq_f32(x); }

// The first halves of both, and the second halves. These turn two rows of four sums into two squares, and back.
inline Vector low_halves(Vector a, Vector b) { return __builtin_shufflevector(a, b, 0, 1, 4, 5); }
inline Vector high_halves(Vector a, Vector b) { return __builtin_shufflevector(a, b, 2, 3, 6, 7); }

// Calls step(k) for k from 0 to count - 1, as a constant that can number a lane.
template <int count, class Step>
[[gnu::always_inline]] inline void each_constant(Step step) {
  [&]<int... k>(std::integer_sequence<int, k...>) __attribute__((always_inline)) {
    (step(std::integral_constant<int, k>()), ...);
  }(std::make_integer_sequence<int, count>());
}
