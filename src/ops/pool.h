#pragma once

#include "ops/window.h"

namespace ptec {

// The largest or the average of each window. Padding is not counted.
struct Pool {
  static const OpInfo info;
  bool average = false;
  Ints size;
  Window window;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  // 1-D and 3-D become 2-D, and in 2-D the padding is written out.
  Value decompose(const Values& in) const;
};

}  // namespace ptec
