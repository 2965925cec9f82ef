#include "ir/pass.h"

#include "base/process.h"
#include "ir/text.h"

namespace ptec {
namespace {

// Rewrites of rewrites this deep mean that rules undo each other.
constexpr int deepest_rewrite = 200;

bool offer(Node& node, const std::vector<Rule>& rules, int depth) {
  if (node.as<Constant>()) return false;
  allow_interrupt();
  Graph& graph = node.graph();
  graph.insert_before(node);
  for (const Rule& rule : rules) {
    const int first_new = graph.node_limit();
    Values results;
    try {
      results = rule(node);
    } catch (const Error& error) {
      throw error.within(to_string(node.origin()));
    }
    if (results.empty() && graph.node_limit() == first_new) continue;
    graph.insert_before(node);
    if (!results.empty() && depth > deepest_rewrite)
      throw Bug("rule {} rewrites {} from {} without end", &rule - rules.data(), node.op(), node.origin());
    if (!results.empty()) graph.replace(node, results);
    const std::vector<Node*> made = graph.nodes_since(first_new);
    for (Node* piece : made) graph.erase_if_dead(*piece);
    if (results.empty()) continue;
    for (Node* piece : made)
      if (!piece->erased()) offer(*piece, rules, depth + 1);
    return true;
  }
  return false;
}

}  // namespace

bool rewrite(Graph& graph, const std::vector<Rule>& rules) {
  bool changed = false;
  for (Node* node : graph.nodes())
    if (!node->erased()) changed |= offer(*node, rules, 0);
  graph.insert_at_end();
  return changed;
}

}  // namespace ptec
