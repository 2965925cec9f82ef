// The kernels, written once. Each instruction set includes this after defining its name and a few primitives.

// clang-format off
#include "kernels/memory.inc"
#include "kernels/tiles.inc"
#include "kernels/pack.inc"
#include "kernels/elementwise.inc"
#include "kernels/quantize.inc"
#include "kernels/reduce.inc"
#include "kernels/conv.inc"
#include "kernels/nibbles.inc"
#include "kernels/decoding.inc"
// clang-format on

inline double burn(int64_t rounds) {
  constexpr int chains = 12;
  Vector sums[chains];
  for (int k = 0; k < chains; ++k) sums[k] = splat(static_cast<float>(k));
  for (int64_t done = 0; done < rounds; ++done)
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = multiply_add(sum, splat(0.5F), splat(1));
  Vector total{};
  for (const Vector sum : sums) total += sum;
  // The sums must count, or they would not be worked out.
  return across(total) > 0 ? 2.0 * chains * lanes * static_cast<double>(rounds) : 0;
}

constexpr Set set{
    .name = set_name,
    .lanes = lanes,
    .panel_width = panel_width,
    .pack = pack,
    .gemm = gemm<Operands::floats>,
    .integer_gemm = gemm<Operands::pairs>,
    .row_gemm = row_gemm,
    .nibble_gemm = nibble_gemm,
    .score = score,
    .blend = blend,
    .rotate = rotate,
    .expand = expand,
    .transpose = transpose,
    .winograd_in = winograd_in,
    .winograd_out = winograd_out,
    .depthwise = depthwise<float>,
    .integer_depthwise = depthwise<int8_t>,
    .max_pool = max_pool,
    .average_pool = average_pool,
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
    .round = round,
    .quantize = quantize,
    .quantize_unsigned = quantize_unsigned,
    .quantize_wide = quantize_wide,
    .dequantize = dequantize,
    .widen = widen,
    .extremes = extremes,
    .exponentials = exponentials,
    .log_softmax = log_softmax,
    .norm = norm,
    .sum = sum,
    .sum_rows = sum_rows,
    .burn = burn,
};
