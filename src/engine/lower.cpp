#include "engine/lower.h"

#include <algorithm>

#include "engine/step_plan.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"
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

// With a stride s, each of the s phases of the result is a plain convolution with every s-th tap of the filter. The
// op's own decomposition would multiply by the zeros between the pixels too.
Value transposed_by_phases(const Node& node, const Conv& op) {
  const Window& w = op.window;
  const auto is_constant = [](Value x) { return x.constant() != nullptr; };
  if (!op.transposed || w.rank() != 2 || !w.channels_last || op.groups != 1 || product(w.dilation) != 1 ||
      product(w.stride) == 1 || !std::all_of(node.inputs().begin() + 1, node.inputs().end(), is_constant) ||
      node.input().type().count().lower() == 0)
    return {};
  Values inputs = node.inputs();
  const Size outputs = inputs[1].size(0);
  Window plain{.stride = {1, 1}, .dilation = {1, 1}, .before = {0, 0}, .after = {0, 0}, .channels_last = true};
  for (int64_t k = 2; k-- > 0;) {
    const int64_t size = inputs[1].size(k + 1).value(), stride = w.stride[k], taps = ceil_div(size, stride);
    inputs[1] = flip(unflatten(pad(inputs[1], k + 1, 0, taps * stride - size), k + 1, {taps, stride}), k + 1);
    plain.before[k] = taps - 1;
    plain.after[k] = std::max<int64_t>(ceil_div(size - w.after[k] + op.extra[k], stride) - 1, 0);
  }
  inputs[1] = flatten(permute(inputs[1], {2, 4, 0, 1, 3, 5}), 0, 2);
  if (inputs.size() == 3) inputs[2] = concat(Values(product(w.stride), inputs[2]), 0);
  const Value phases = unflatten(add_op(Conv{plain}, inputs), 3, {w.stride[0], w.stride[1], outputs});
  Value y = flatten(flatten(permute(phases, {0, 1, 3, 2, 4, 5}), 3, 4), 1, 2);
  for (int64_t k = 0; k < 2; ++k) y = slice(y, k + 1, w.before[k], node.output().size(k + 1));
  return y;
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
