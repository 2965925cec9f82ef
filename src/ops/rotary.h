#pragma once

#include "ir/graph.h"

namespace ptec {

// (x, cosines, sines): a rotary position embedding. With a and b as the halves of x's last axis, it gives
// x * cosines + concat(-b, a) * sines. The other two have one shape, as wide as x, and broadcast to it.
struct Rotary {
  static const OpInfo info;
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

}  // namespace ptec
