// The kernels, written once. Each instruction set includes this after defining its name and a few primitives.

// clang-format off
#include "kernels/memory.inc"
#include "kernels/tile.inc"
#ifdef __aarch64__
#include "kernels/neon_gemm.inc"
#else
#include "kernels/gemm.inc"
#endif
#include "kernels/pack.inc"
#include "kernels/elementwise.inc"
#include "kernels/quantize.inc"
#include "kernels/reduce.inc"
#include "kernels/direct_conv.inc"
#include "kernels/winograd.inc"
#include "kernels/int4_panel.inc"
#include "kernels/int4.inc"
#include "kernels/decoding.inc"
// clang-format on

inline double fma_loop(int64_t rounds) {
  constexpr int chains = 12;
  Vector sums[chains];
  for (int k = 0; k < chains; ++k) sums[k] = splat(static_cast<float>(k));
  for (int64_t done = 0; done < rounds; ++done)
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = multiply_add(sum, splat(0.5F), splat(1));
  Vector total{};
  for (const Vector sum : sums) total += sum;
  // The sums must count, or they would not be worked out.
  return reduce_lanes(total) > 0 ? 2.0 * chains * lanes * static_cast<double>(rounds) : 0;
}

constexpr Set set{
    .name = set_name,
    .lanes = lanes,
    .panel_width = panel_width,
    .tile_sizes = {.gemm_rows = tile_height},
    .pack = pack,
    .gemm = gemm<Operands::f32>,
    .gemm_i16 = gemm<Operands::i16>,
    .row_gemm = row_gemm,
    .int4_gemm = int4_gemm,
    .attention_scores = attention_scores,
    .attention_values = attention_values,
    .rope = rope,
    .expand = expand,
    .from_halves = from_halves,
    .to_halves = to_halves,
    .transpose = transpose,
    .copy_runs = copy_runs,
    .winograd_in = winograd_in,
    .winograd_out = winograd_out,
    .depthwise = depthwise<float>,
    .depthwise_i8 = depthwise<int8_t>,
    .grouped = grouped,
    .max_pool = max_pool,
    .average_pool = average_pool,
    .interpolate = interpolate,
    .add = zip<add>,
    .sub = zip<sub>,
    .mul = zip<mul>,
    .div = zip<div>,
    .minimum = zip<minimum>,
    .maximum = zip<maximum>,
    .abs = map<abs>,
    .neg = map<neg>,
    .sqrt = map<square_root>,
    .rsqrt = map<inverse_root>,
    .exp = map<exp>,
    .sigmoid = map<sigmoid>,
    .tanh = map<tanh>,
    .gelu = map<gelu>,
    .gelu_tanh = map<gelu_tanh>,
    .silu = map<silu>,
    .hardswish = map<hardswish>,
    .hardsigmoid = map<hardsigmoid>,
    .clamp = clamp,
    .fake_quantize = fake_quantize,
    .quantize = quantize,
    .quantize_u8 = quantize_u8,
    .quantize_i16 = quantize_i16,
    .dequantize = dequantize,
    .widen = widen,
    .extremes = extremes,
    .exponentials = exponentials,
    .log_softmax = log_softmax,
    .norm = norm,
    .sum = sum,
    .sum_rows = sum_rows,
    .fma_loop = fma_loop,
};
