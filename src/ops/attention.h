#pragma once

#include <cmath>

#include "ir/graph.h"

namespace ptec {

// (queries [..., n, d], keys [..., s, d], values [..., s, e], optional mask that broadcasts to [..., n, s]).
// Leading axes broadcast, and groups of query heads (axis -3) may share one head of keys and values.
// A bool mask says which keys a query sees; a float one is added to the scores. A query that sees none gives zeros.
struct Attention {
  static const OpInfo info;
  double scale = 1;
  bool causal = false;  // Query i sees keys 0 to i only.
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const { return pieces(in, -INFINITY); }
  // The same, with `hidden` added to the score of a key that a query does not see.
  Value pieces(const Values& in, double hidden) const;
};

}  // namespace ptec
