#include "passes/placement.h"

#include "ops/quantize.h"

namespace ptec::inline passes {

void raise_placement(Node& node, const Placement& placement) {
  const bool is_border = node.inputs().empty() || node.graph().is_return(node);
  if (!is_border && node.placement() < placement.kind) node.place(placement);
}

bool spread_placement(Graph& graph) {
  bool changed = false;
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : nodes)
    for (const Body& body : node->op().bodies()) {
      for (Node* inner : body->nodes()) raise_placement(*inner, node->origin().placement);
      spread_placement(*body);
    }
  const auto is_free_move = [](const Node& node) {
    return node.op().has(moves_data) && node.placement() < Placement::on_cpu && !node.output().type().encoding;
  };
  // For each move, a node on the CPU that it follows or leads to. Inputs and outputs are exact too, but ask for
  // nothing.
  struct End {
    bool exact = false;
    const Node* placed = nullptr;
    void meet(const End& other) {
      exact |= other.exact;
      if (other.placed) placed = other.placed;
    }
  };
  std::vector<End> before(graph.node_limit()), after(graph.node_limit());
  const auto end_at = [&](const Node& node, const std::vector<End>& ends) {
    if (node.placement() == Placement::on_cpu && !node.as<Constant>() && !node.as<Dequantize>())
      return End{true, &node};
    return ends[node.id()];
  };
  for (const Node* node : nodes) {
    if (!is_free_move(*node)) continue;
    for (const Value x : node->inputs())
      if (x.dtype() == node->output().dtype())
        before[node->id()].meet(graph.is_input(x) ? End{true} : end_at(x.producer(), before));
  }
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!is_free_move(**node)) continue;
    for (const Use& use : (*node)->output().uses())
      after[(*node)->id()].meet(graph.is_return(*use.node) ? End{true} : end_at(*use.node, after));
  }
  for (Node* node : nodes) {
    End both = before[node->id()];
    both.meet(after[node->id()]);
    if (!before[node->id()].exact || !after[node->id()].exact || !both.placed) continue;
    node->place(both.placed->origin().placement);
    changed = true;
  }
  return changed;
}

}  // namespace ptec::inline passes
