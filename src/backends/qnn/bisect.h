// Finds the layer on which Qualcomm's compiler or emulator goes wrong.
#pragma once

#include "ir/graph.h"

namespace ptec::qnn {

// The first nodes of a partition's body, giving every value that the rest would read.
struct Prefix {
  Body graph;
  Ints inputs;  // Which of the body's it takes.
};

struct Fault {
  const ptec::Node* node;
  std::string failure;
};

// The last node of the shortest prefix that fails. `trial` says how one fails, or nothing. The whole has `failure`.
Fault find_fault(const ptec::Graph& body, std::string failure, const std::function<std::string(const Prefix&)>& trial);

}  // namespace ptec::qnn
