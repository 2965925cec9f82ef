#pragma once

#include "ir/graph.h"

namespace ptec {

// (x, optional gain, optional bias) over the last axis: layer norm if `centered`, else RMS norm.
struct Norm {
  static const OpInfo info;
  bool centered = true;
  double epsilon = 1e-5;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

// Over the last `axes` axes. The gain and the bias may each be null.
Value normalize(const Norm& op, Value x, int64_t axes, Value gain = {}, Value bias = {});

}  // namespace ptec
