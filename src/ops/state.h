// A buffer that keeps its value from one call to the next. A graph reads each once, and writes it once, last of all.
#pragma once

#include "ir/graph.h"

namespace ptec {

struct ReadState {
  static const OpInfo info;
  std::string name;
  Constant initial;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

struct WriteState {
  static const OpInfo info;
  std::string name;
  void fields(Fields& f) { f("name", name); }
  Types infer(const Types& in) const;
  Tensors run(const Frame& f) const;
};

}  // namespace ptec
