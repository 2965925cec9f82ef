#pragma once

#include "formats/pte.h"
#include "ir/method.h"

namespace ptec {

// One call of a delegate. Tensors have their axes in memory order.
struct DelegateArguments {
  Graph& graph;
  size_t count;
  size_t inputs;  // How many lead them, as far as the program shows without the payload.
  std::function<Value(size_t)> read;
  std::function<Type(size_t)> declared;  // At its largest.
};
// Adds what a delegate does to the graph, and returns the values of its last arguments, which are its outputs.
using DelegateImporter = std::function<Values(const pte::Delegate&, const DelegateArguments&)>;

// A program's method as a pure graph. It follows the memory plan, so a wrong plan shows. A .pte keeps only the largest
// sizes of what varies, so the graph is for `shapes`, one for each tensor input; without them, for the largest.
// `other_delegates` takes those that are not XNNPACK's.
Method import_method(const pte::Program& program, const pte::Method& method, const std::vector<Shape>& shapes,
                     const DelegateImporter& other_delegates);

}  // namespace ptec
