#pragma once

#include "ir/graph.h"

namespace ptec {

// [..., m, k] by [..., k, n], or by [..., n, k] if `transpose_b`. The leading axes broadcast.
struct MatMul {
  static const OpInfo info;
  bool transpose_b = false;
  void fields(Fields& f) { f("transpose_b", transpose_b); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// (x [..., k], weight [n, k], optional bias [n])
struct Linear {
  static const OpInfo info;
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

// As torch.matmul, so either side may be a vector.
Value matmul(Value a, Value b);
Value linear(Value x, Value weight, Value bias = {});

// The sum of a[k] * b[k], for reference kernels.
double dot(const double* a, const double* b, int64_t count);

}  // namespace ptec
