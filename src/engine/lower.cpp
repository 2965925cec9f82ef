#include "engine/lower.h"

#include <algorithm>

#include "engine/step_plan.h"
#include "engine/transposed_conv.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "passes/lowerings.h"
#include "passes/passes.h"

namespace ptec::inline engine {
namespace {

Values channels_last(Node& node) {
  return node.as<Conv>() || node.as<Pool>() || node.as<Resize>() ? in_layout(node, true) : Values{};
}

Values halves_as_floats(Node& node) {
  const bool fast = node.as<Conv>() || node.as<Linear>() || node.as<MatMul>() || node.as<Attention>() ||
                    node.as<Norm>() || node.as<Softmax>() || node.as<Pool>() || node.as<Unary>() || node.as<Binary>() ||
                    node.as<Clamp>() || node.as<Resize>();
  return fast && is_half(node.input().dtype()) ? in_dtype(node, node.input().dtype(), DType::f32) : Values{};
}

Values decompose_slow_ops(Node& node) {
  if (node.inputs().empty() || !is_f32(node.input()) ||
      std::ranges::any_of(node.inputs(), [](Value x) { return x.type().count().lower() == 0; }))
    return {};
  const auto* conv = node.as<Conv>();
  const auto* pool = node.as<Pool>();
  const auto* binary = node.as<Binary>();
  const bool computed_weights =
      !std::all_of(node.inputs().begin() + 1, node.inputs().end(), [](Value x) { return x.constant(); });
  const bool splits = (conv && !computed_weights && (conv->transposed || conv->window.rank() != 2)) ||
                      (pool && pool->window.rank() != 2) || (node.as<Resize>() && !runs_fast(node)) ||
                      (node.as<Linear>() && computed_weights) ||
                      (binary && binary->fn == Binary::prelu && node.input(1).constant());
  return splits ? node.op().decompose(node.inputs()) : Values{};
}

Value square(const Node& node, const Binary& op) {
  return op.fn == Binary::pow && node.input(1).rank() == 0 && node.input(1).uniform() == 2 ? node.input() * node.input()
                                                                                           : Value();
}

}  // namespace

std::vector<Rule> engine_lowerings() {
  return {channels_last, softmax_last, halves_as_floats, rule(transposed_by_phases), rule(square)};
}

void lower_for_engine(Graph& graph) {
  std::vector<Rule> rules = engine_lowerings();
  rules.emplace_back(decompose_slow_ops);
  if (!rewrite_and_simplify(graph, std::move(rules))) return;
  share_subexpressions.run(graph);
  choose_layouts.run(graph);
}

}  // namespace ptec::inline engine
