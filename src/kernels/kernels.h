// Single-threaded f32 loops on plain memory. Strides count elements. No kernel needs alignment, or touches anything
// outside its arrays, and outputs may overlap inputs only where that is said.
#pragma once

#include <cstdint>

namespace ptec::kernels {

// c [m, n] = a [m, k] by b [k, n], plus a bias [n] unless that is null. k is at least 1.
// No result depends on m or n, so a product can be cut into blocks in any way.
struct Gemm {
  int64_t m, n, k;
  const float* a;
  int64_t a_stride;
  const float* panels;  // b, from pack().
  const float* bias;
  float* c;
  int64_t c_stride;
};

// `y` may be `x`.
using Map = void (*)(const float* x, int64_t count, float* y);
// An operand's step is 1, or 0 to repeat its one element.
using Zip = void (*)(const float* a, int64_t a_step, const float* b, int64_t b_step, int64_t count, float* y);
// Combines `taps` pixels, channel by channel.
using Fold = void (*)(const float* const* pixels, int64_t taps, int64_t channels, float* y);

// The kernels of one instruction set.
struct Set {
  int64_t panel_width;
  // b [k, n], or [n, k] if `transposed`, to [n / panel_width, k, panel_width], filled out with zeros.
  void (*pack)(const float* b, int64_t stride, bool transposed, int64_t k, int64_t n, float* panels);
  void (*gemm)(const Gemm&);
  void (*transpose)(const float* x, int64_t x_stride, int64_t rows, int64_t columns, float* y, int64_t y_stride);
  // The filter is [taps, channels]. The bias may be null.
  void (*depthwise)(const float* const* pixels, int64_t taps, int64_t channels, const float* filter, const float* bias,
                    float* y);
  Fold max_pool, average_pool;

  Zip add, sub, mul, div, minimum, maximum;
  Map exp, sigmoid, tanh, gelu, gelu_tanh, silu, hardswish, hardsigmoid;
  void (*clamp)(const float* x, int64_t count, float min, float max, float* y);

  // `y` may be `x`. False if every element is minus infinity, which gives NaNs.
  bool (*softmax)(const float* x, int64_t count, bool log, float* y);
  // The gain and the bias may each be null.
  void (*norm)(const float* x, int64_t count, bool centered, double epsilon, const float* gain, const float* bias,
               float* y);
  double (*sum)(const float* x, int64_t count);
};

const Set& portable();
// With FMA. Null if this CPU lacks either.
const Set* avx2();

// The quickest set that this CPU runs, unless one is forced.
const Set& chosen();
// For tests. Null undoes it.
void force(const Set* set);

}  // namespace ptec::kernels
