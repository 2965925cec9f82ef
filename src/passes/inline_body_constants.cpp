// Moves the constant operands of branches and loops into their bodies, where weights can be folded and packed.
#include "ops/control.h"
#include "passes/passes.h"

namespace ptec::inline passes {
namespace {

Values inline_operands(Node& node) {
  if (!node.as<If>() && !node.as<Loop>()) return {};
  const size_t lead = node.as<If>() ? 1 : 0, carried = node.as<Loop>() ? node.outputs().size() : 0;
  const Values operands(node.inputs().begin() + lead, node.inputs().end());
  Values kept(node.inputs().begin(), node.inputs().begin() + lead);
  std::vector<bool> moves(operands.size());
  for (size_t k = 0; k < operands.size(); ++k) {
    moves[k] = k >= carried && operands[k].constant();
    if (!moves[k]) kept.push_back(operands[k]);
  }
  if (kept.size() == node.inputs().size()) return {};
  for (const Body& body : node.op().bodies()) {
    body->insert_after(body->inputs()[0].producer());
    for (size_t k = 0; k < operands.size(); ++k)
      if (moves[k]) body->replace(body->inputs()[k], body->add(*operands[k].constant()));
    body->drop_inputs(moves);
  }
  return node.graph().add_node(node.op(), kept).outputs();
}

}  // namespace

const Pass inline_body_constants{
    .name = "inline-body-constants",
    .run = [](Graph& graph) { return rewrite(graph, {inline_operands}); },
};

}  // namespace ptec::inline passes
