#pragma once

#include "ops/window.h"

namespace ptec {

// (x, filter, optional bias). The filter is [outputs, inputs / groups, taps...], transposed or not, and has its
// second axis last if x has. When transposed, the padding crops the result, which `extra` then lengthens.
struct Conv {
  static const OpInfo info;
  Window window;
  int64_t groups = 1;
  bool transposed = false;
  Ints extra;  // Empty unless transposed.
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  // 1-D and 3-D become 2-D, and transposed becomes plain.
  Value decompose(const Values& in) const;
};

// PyTorch keeps a transposed filter as [inputs, outputs / groups, taps...]. This converts either way.
Value swap_filter_channels(Value filter, int64_t groups);

}  // namespace ptec
