#pragma once

#include <variant>

#include "ir/graph.h"

namespace ptec {

// A kernel that the user's app provides. All that we know of it is the types of its results.
struct Custom {
  struct Inputs {  // The next few of the node's inputs.
    size_t count = 1;
    bool list = false;
  };
  using Argument = std::variant<std::monostate, bool, Size, double, std::string, Shape, std::vector<double>, Inputs>;
  static const OpInfo info;
  std::string kernel;               // Such as "mine::scale.out".
  std::vector<Argument> arguments;  // Without its outputs.
  Types results;
  void fields(Fields& f) { f("kernel", kernel); }
  Types infer(const Types&) const { return results; }
  Tensors run(const Frame& f) const;
};

}  // namespace ptec
