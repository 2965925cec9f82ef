#include <memory_resource>
#include <unordered_map>

#include "ir/text.h"
#include "passes/passes.h"

namespace ptec::inline passes {
namespace {

// Common subexpression elimination (CSE).
// Finding equal weights that came from different places would mean reading them, which is left to the emitter.
bool share(Graph& graph) {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<std::pmr::string, Node*> seen(graph.node_limit(), &memory);
  bool changed = false;
  for (Node* node : graph.nodes()) {
    if (node->erased() || node->op().has(opaque)) continue;
    const Constant* constant = node->as<Constant>();

    std::string key = constant ? fmt::format("{} {}", constant->type(), constant->hash()) : to_string(node->op());
    for (const Value input : node->inputs()) key += ' ' + std::to_string(input.id());
    const auto [first, fresh] = seen.emplace(key, node);
    if (fresh || (constant && !constant->same_recipe(*first->second->as<Constant>()))) continue;
    graph.replace(*node, first->second->outputs());
    changed = true;
  }
  return changed;
}

}  // namespace

const Pass share_subexpressions{
    .name = "share-subexpressions",
    .after = {{"simplify", "it brings equal work into the same form"},
              {"make-linear", "it transposes a weight once for each use"}},
    .run = share,
};

}  // namespace ptec::inline passes
