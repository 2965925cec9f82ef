#pragma once

#include "ir/graph.h"

namespace ptec::inline engine {

// What a node takes on trust about sizes that vary. The exporter's assertions are gone, and a fast step checks nothing.
struct Guard {
  // Refuses sizes for which it does not hold, naming the layer.
  void check(const Bindings& sizes) const;

  const Node* node;
  Size left, right;
  bool equal;  // Or else `left` is at most `right`.
};

// Adds those that cannot be proved, which for most nodes is none.
void add_guards(const Node& node, std::vector<Guard>& guards);

}  // namespace ptec::inline engine
