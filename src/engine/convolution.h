#pragma once

#include "engine/fused_elementwise.h"
#include "ops/window.h"

namespace ptec::inline engine {

// A 2-D window over a channels-last image, and the result that it fills.
struct SlidingWindow {
  struct Axis {
    int64_t in, out, taps, stride, dilation, before;
    // Where a tap of a result reads, or -1 in the padding.
    int64_t source(int64_t at, int64_t tap) const {
      const int64_t place = at * stride + tap * dilation - before;
      return place >= 0 && place < in ? place : -1;
    }
  };
  struct Sized {
    int64_t batch;
    Axis vertical, horizontal;
    int64_t pixels() const { return batch * vertical.out * horizontal.out; }
  };
  Sized operator()(const Call& call) const {
    const auto axis = [&](int k) {
      return Axis{.in = call(in[k + 1]),
                  .out = call(out[k + 1]),
                  .taps = taps[k],
                  .stride = window.stride[k],
                  .dilation = window.dilation[k],
                  .before = window.before[k]};
    };
    return {.batch = call(in[0]), .vertical = axis(0), .horizontal = axis(1)};
  }
  bool is_pointwise() const { return product(taps) == 1 && product(window.stride) == 1 && !window.padded(); }

  Window window;
  Ints taps;
  Shape in, out;
};

// What the forms of a convolution have in common. A linear layer is a pointwise one, over a single row.
struct Convolution {
  SlidingWindow sliding;
  int64_t channels, outputs, groups;
  Value x, filter;
  std::vector<float> bias;  // Empty if there is none.
  const float* bias_from(int64_t output) const { return bias.empty() ? nullptr : &bias[output]; }
};

FastStep convolve_gemm(const Convolution& c, const Epilogue& epilogue, Planner& planner);
// These give null for a convolution that does not suit them.
FastStep convolve_depthwise(const Convolution& c, const Epilogue& epilogue, Planner& planner);
FastStep convolve_narrow_groups(const Convolution& c, const Epilogue& epilogue, Planner& planner);
FastStep convolve_winograd(const Convolution& c, const Epilogue& epilogue, Planner& planner);

// The i8 value, with a single scale, that `x` is dequantized from, or null.
Value int8_source(Value x);

}  // namespace ptec::inline engine
