// The kernels, written once. Each instruction set includes this after defining Vector, splat() and multiply_add().

constexpr int64_t lanes = sizeof(Vector) / sizeof(float);

// The first `count` lanes, or all if there are fewer. The rest load as `fill`.
inline Vector load(const float* from, int64_t count = lanes, float fill = 0) {
  if (count >= lanes) {
    Vector whole;
    std::memcpy(&whole, from, sizeof whole);
    return whole;
  }
  Vector part = splat(fill);
  for (int64_t k = 0; k < count; ++k) part[k] = from[k];
  return part;
}

inline void store(float* to, Vector x, int64_t count = lanes) {
  if (count >= lanes)
    std::memcpy(to, &x, sizeof x);
  else
    for (int64_t k = 0; k < count; ++k) to[k] = x[k];
}

#include "kernels/elementwise.inc"
#include "kernels/gemm.inc"
#include "kernels/reduce.inc"

constexpr Set set{
    .panel_width = panel_width,
    .pack = pack,
    .gemm = gemm,
    .transpose = transpose,
    .depthwise = depthwise,
    .max_pool = max_pool,
    .average_pool = average_pool,
    .add = zip<add>,
    .sub = zip<sub>,
    .mul = zip<mul>,
    .div = zip<div>,
    .minimum = zip<minimum>,
    .maximum = zip<maximum>,
    .exp = map<exp>,
    .sigmoid = map<sigmoid>,
    .tanh = map<tanh>,
    .gelu = map<gelu>,
    .gelu_tanh = map<gelu_tanh>,
    .silu = map<silu>,
    .hardswish = map<hardswish>,
    .hardsigmoid = map<hardsigmoid>,
    .clamp = clamp,
    .softmax = softmax,
    .norm = norm,
    .sum = sum,
};
