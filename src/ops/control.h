// Ops that hold graphs. A body sees only its own inputs, and the symbols of the graph around it.
#pragma once

#include "ir/graph.h"

namespace ptec {

// (a rank-0 bool, operands...): runs one of the bodies on the operands.
struct If {
  static const OpInfo info;
  Body then, otherwise;
  Shape sizes;  // If the branches' results differ in shape: every axis of each in turn, with new symbols to define.
  void fields(Fields& f);
  Types infer(const Types& in) const;
  Tensors run(const Frame& f) const;
};

// Both bodies take all the operands. While `condition` gives true, the results of `body` replace the first of them.
// Those start as copies, so whatever runs `body` may update them in place.
struct Loop {
  static const OpInfo info;
  Body condition, body;
  void fields(Fields& f);
  Types infer(const Types& in) const;
  Tensors run(const Frame& f) const;
};

// A part of the graph that a backend runs in one call.
struct Partition {
  static const OpInfo info;
  std::string backend;
  Body body;
  void fields(Fields& f);
  Types infer(const Types& in) const;
  Tensors run(const Frame& f) const;
};

// Adds a Loop, whose bodies are what these functions make of the operands. Returns the final values of those it
// carries.
Values add_loop(const Values& operands, const std::function<Value(const Values&)>& condition,
                const std::function<Values(const Values&)>& body);

}  // namespace ptec
