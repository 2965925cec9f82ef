#pragma once

#include "ir/graph.h"

namespace ptec {

// One call of a delegate, as a program is read back. Tensors have their axes in memory order.
struct DelegateArguments {
  Graph& graph;
  size_t count;
  size_t inputs;  // How many lead them, as far as the program shows without the payload.
  std::function<Value(size_t)> read;
  std::function<Type(size_t)> declared;  // At its largest.
  std::function<Origin(uint32_t debug_handle)> layer;
  std::function<Size(size_t)> size;  // For an argument that is an integer.
};

}  // namespace ptec
