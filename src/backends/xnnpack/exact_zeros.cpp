#include "backends/xnnpack/exact_zeros.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "passes/work.h"

namespace ptec::xnnpack {
namespace {

bool is_step_or_pole(const Use& use) {
  const Node& user = *use.node;
  if (const auto* unary = user.as<Unary>())
    return unary->rounds() || unary->fn == Unary::sign || unary->fn == Unary::log || unary->fn == Unary::log2 ||
           unary->fn == Unary::log10 || unary->fn == Unary::sqrt || unary->fn == Unary::rsqrt;
  if (const auto* binary = user.as<Binary>()) {
    if (binary->fn == Binary::div) return use.input == 1;
    return binary->compares() || binary->fn == Binary::pow || binary->fn == Binary::atan2 ||
           binary->fn == Binary::floor_div || binary->fn == Binary::remainder || binary->fn == Binary::fmod;
  }
  return user.as<Cast>() && !is_float(user.output().dtype());
}

}  // namespace

std::set<const Node*> needing_exact_zeros(const Graph& graph) {
  std::set<const Node*> exact;
  const auto needs_them = [&](const Use& use) {
    return is_step_or_pole(use) || (exact.contains(use.node) && !is_product(*use.node));
  };
  std::vector<Node*> last_first = graph.nodes();
  std::ranges::reverse(last_first);
  for (const Node* node : last_first)
    for (const Value result : node->outputs())
      if (std::ranges::any_of(result.uses(), needs_them)) exact.insert(node);
  return exact;
}

}  // namespace ptec::xnnpack
