#pragma once

#include <optional>
#include <string>
#include <variant>

#include "ir/graph.h"

namespace ptec {

// A Python value that is not a tensor. The first stands for None.
using Literal = std::variant<std::monostate, bool, int64_t, double, std::string>;

// One of the flattened inputs or outputs. Those without a literal are the graph's, in order.
struct Port {
  std::string name;
  std::optional<Literal> literal;  // What the export fixed it to.
  Ints memory_order;               // An input's axes from the outermost in memory. Empty if row-major.
  bool scalar = false;             // An output that is a Python number, and a rank-0 tensor in the graph.
  std::optional<int> updates;      // An output that is the new value of this input of the graph.
};

// Those that are the graph's inputs or outputs.
inline std::vector<const Port*> tensor_ports(const std::vector<Port>& ports) {
  std::vector<const Port*> found;
  for (const Port& port : ports)
    if (!port.literal) found.push_back(&port);
  return found;
}

// A graph, and how it is called.
struct Method {
  Body graph = std::make_shared<Graph>();
  std::vector<Port> inputs, outputs;     // Mutated inputs lead the outputs, as in ExecuTorch.
  std::string in_spec, out_spec;         // How they nest, in PyTorch's pytree form.
  std::vector<Constant> example_inputs;  // One for each input of the graph, or none.
  std::string torch_version;
  Ints stop_tokens;  // Those that end a language model's text, if its source names them.
};

}  // namespace ptec
