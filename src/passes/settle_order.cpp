#include "passes/settle_order.h"

#include <algorithm>

#include "ops/index.h"

namespace ptec::inline passes {
namespace {

// A table is updated in place only if its other readers stay ahead of that.
bool stays_put(const Node& node) { return node.op().has(ordered) || node.op().has(opaque) || node.as<Put>(); }

// By node: its place if each were worked out only when an effect or an output needs it, operands from left to right.
std::vector<int> order_of_demand(const Graph& graph, const std::vector<Node*>& nodes) {
  std::vector<int> place(graph.node_limit(), -1);
  int next_place = 0;
  // Graphs are too deep for recursion.
  std::vector<std::pair<const Node*, size_t>> path;
  const auto demand = [&](const Node& root) {
    if (place[root.id()] < 0) path.emplace_back(&root, 0);
    while (!path.empty()) {
      auto& [node, done] = path.back();
      if (done == node->inputs().size()) {
        place[node->id()] = next_place++;
        path.pop_back();
      } else if (const Node& operand = node->input(done++).producer(); place[operand.id()] < 0) {
        path.emplace_back(&operand, 0);
      }
    }
  };
  for (const Node* node : nodes)
    if (node->op().has(ordered)) demand(*node);
  for (const Value output : graph.outputs()) demand(output.producer());
  for (const Node* node : nodes) demand(*node);
  return place;
}

}  // namespace

void settle_order(Graph& graph) {
  std::vector<Node*> nodes = graph.nodes();
  const std::vector<int> place = order_of_demand(graph, nodes);
  for (auto first = nodes.begin(); first != nodes.end();) {
    // Pieces of one layer share their origin. A constant may have been made for any.
    const Origin* layer = nullptr;
    const auto is_apart = [&](const Node* node) {
      if (node->as<Constant>()) return false;
      if (!layer) layer = &node->origin();
      return stays_put(*node) || &node->origin() != layer;
    };
    const auto end = std::max(std::find_if(first, nodes.end(), is_apart), first + 1);
    std::ranges::sort(first, end, {}, [&](const Node* node) { return place[node->id()]; });
    first = end;
  }
  for (Node* node : nodes) graph.move_to_end(*node);
}

}  // namespace ptec::inline passes
