#pragma once

#include "engine/sweep.h"
#include "ops/window.h"

namespace ptec {

// A 2-D window over a channels-last image, and the result that it fills.
struct Sliding {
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
    Axis down, along;
    int64_t pixels() const { return batch * down.out * along.out; }
  };
  Sized operator()(const Call& call) const {
    const auto axis = [&](int k) {
      return Axis{call(in[k + 1]), call(out[k + 1]), taps[k], window.stride[k], window.dilation[k], window.before[k]};
    };
    return {call(in[0]), axis(0), axis(1)};
  }
  bool is_pointwise() const { return product(taps) == 1 && product(window.stride) == 1 && !window.padded(); }

  Window window;
  Ints taps;
  Shape in, out;
};

// What the forms of a convolution have in common. A linear layer is a pointwise one, over a single row.
struct Convolution {
  Sliding sliding;
  int64_t channels, outputs, groups;
  Value x, filter;
  std::vector<float> bias;  // Empty if there is none.
  const float* bias_from(int64_t output) const { return bias.empty() ? nullptr : &bias[output]; }
};

FastStep convolve_by_products(const Convolution& c, const Epilogue& after, Planner& planner);
// These two give null for a convolution that does not suit them.
FastStep convolve_depthwise(const Convolution& c, const Epilogue& after, Planner& planner);
FastStep convolve_winograd(const Convolution& c, const Epilogue& after, Planner& planner);

// The 256 levels that span these floats, as RoundDynamic has them, and their scale.
std::pair<kernels::Rounding, float> dynamic_rounding(const kernels::Set& set, const float* x, int64_t count);
// The i8 value that `x` is the floats of, or null.
Value bytes_behind(Value x);

}  // namespace ptec
