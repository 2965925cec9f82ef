#pragma once

#include "ir/graph.h"

namespace ptec {

// Runs a graph on the reference kernels. The session must hold the sizes that the inputs give.
Tensors interpret(const Graph& graph, const Tensors& inputs, Session& session);
// Runs one node's reference kernel. A refusal names the node's layer.
Tensors run_reference(const Node& node, const Tensors& inputs, Session& session);
// The reference kernel of an op that its decomposition defines.
Tensors run_decomposed(const Op& op, const Frame& frame);
// Runs the body of a loop or branch, on the session's runner if it has one.
Tensors run_body(const Graph& body, const Tensors& inputs, Session& session);

// The symbols' values that these inputs give. Refuses inputs that do not fit the types, naming the input and axis.
Bindings bind_sizes(const Types& types, const Tensors& inputs, const std::vector<std::string>& names);

}  // namespace ptec
