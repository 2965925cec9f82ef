#include "ops/check.h"
#include "ops/shape.h"
#include "passes/passes.h"
#include "passes/rules.h"

namespace ptec::inline passes {

Value unexpanded(Value x) { return x.from<Expand>() ? x.producer().input() : x; }
std::optional<Constant> as_constant(Value x) {
  if (!unexpanded(x).constant() || !x.type().is_static()) return std::nullopt;
  return x.constant() ? *x.constant() : Constant::derive(x.producer().op(), {*unexpanded(x).constant()});
}
Value remake(const Node& node, const Values& inputs) { return node.graph().add(node.op(), inputs); }

bool rewrite_and_simplify(Graph& graph, std::vector<Rule> rules) {
  static const std::vector<Rule> standard = [] {
    std::vector<Rule> all;
    for (const std::vector<Rule>& group : {movement_rules(), arithmetic_rules(), quantization_rules()})
      all.insert(all.end(), group.begin(), group.end());
    // Last, so that what is folded is as small as the others can make it.
    all.emplace_back(fold_constants);
    return all;
  }();
  if (rules.empty()) return rewrite(graph, standard);
  rules.insert(rules.end(), standard.begin(), standard.end());
  return rewrite(graph, rules);
}

const Pass simplify{
    .name = "simplify",
    .after = {{"inline-body-constants", "constants can only be folded in the graph that holds them"}},
    .run =
        [](Graph& graph) {
          for (Node* node : graph.nodes()) graph.erase_if_dead(*node);
          const bool changed = rewrite_and_simplify(graph, {});
          return erase_passed_checks(graph) || changed;
        },
};

}  // namespace ptec::inline passes
