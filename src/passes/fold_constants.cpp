#include <algorithm>

#include "ops/quantize.h"
#include "ops/shape.h"
#include "passes/passes.h"
#include "passes/rules.h"

namespace ptec::inline passes {
namespace {

constexpr size_t max_recomputed = 8;

Values fold(Node& node, uint64_t growth) {
  if (node.op().has(opaque) || !node.op().is_static()) return {};
  uint64_t budget = growth;
  for (const Value input : node.inputs()) {
    if (!unexpanded(input).constant() || !input.type().is_static()) return {};
    // Four times allows for widening from 8 to 32 bits.
    budget += 4 * unexpanded(input).type().largest_bytes();
  }
  for (const Values* values : {&node.inputs(), &node.outputs()})
    if (std::ranges::any_of(*values, [&](Value x) { return x.type().largest_bytes() > budget; })) return {};
  // Each cut would work the whole of its source out again.
  if (const Value x = node.as<Slice>() ? node.input() : Value();
      x && x.constant() && x.constant()->is_derived() && x.uses().size() > max_recomputed) {
    const Constant kept(x.constant()->load());
    node.graph().insert_before(x.producer());
    node.graph().replace(x.producer(), {node.graph().add(kept)});
    node.graph().insert_before(node);
  }
  std::vector<Constant> inputs;
  for (const Value input : node.inputs()) inputs.push_back(*as_constant(input));
  if (inputs.size() == 1 && node.outputs().size() == 1) return {node.graph().add(derive_weight(node.op(), inputs[0]))};
  Values results;
  for (int k = 0; k < node.outputs().size(); ++k)
    results.push_back(node.graph().add(Constant::derive(node.op(), inputs, k)));
  return results;
}

}  // namespace

// A broadcast waits, as most of its users can do without it.
Values fold_constants(Node& node) { return node.as<Expand>() ? Values{} : fold(node, limits::folding_growth); }

const Pass fold_broadcasts{
    .name = "fold-broadcasts",
    .after = {{"choose-layouts", "every pass before may still remove a broadcast"}},
    .run =
        [](Graph& graph) {
          return rewrite(graph, {[](Node& node) {
                           return fold(node, node.as<Expand>() ? limits::broadcast_growth : limits::folding_growth);
                         }});
        },
};

}  // namespace ptec::inline passes
