#include "passes/lowerings.h"

#include <utility>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"
#include "ops/shuffle.h"

namespace ptec::inline passes {
namespace {

std::optional<Op> with_layout(const Node& node, bool channels_last) {
  const auto flipped = [&](auto op, auto flag) {
    return std::exchange(flag(op), channels_last) != channels_last ? std::optional<Op>(op) : std::nullopt;
  };
  const auto of_window = [](auto& op) -> bool& { return op.window.channels_last; };
  if (const auto* op = node.as<Conv>()) return flipped(*op, of_window);
  if (const auto* op = node.as<Pool>()) return flipped(*op, of_window);
  const auto own = [](auto& op) -> bool& { return op.channels_last; };
  if (const auto* op = node.as<Resize>()) return flipped(*op, own);
  if (const auto* op = node.as<Shuffle>()) return flipped(*op, own);
  return std::nullopt;
}

}  // namespace

Values in_layout(Node& node, bool channels_last) {
  const std::optional<Op> op = with_layout(node, channels_last);
  if (!op) return {};
  const Ints last = channels_last_order(node.input().rank()), order = channels_last ? last : inverse(last);
  Values inputs = node.inputs();
  for (Value& x : inputs)
    if (x.rank() == order.size()) x = permute(x, order);
  return {permute(add_op(*op, inputs), inverse(order))};
}

Values softmax_last(Node& node) {
  const auto* op = node.as<Softmax>();
  if (!op || op->axis == node.input().rank() - 1) return {};
  return {move_axis(softmax(move_axis(node.input(), op->axis, -1), -1, op->log), -1, op->axis)};
}

Values in_dtype(Node& node, DType from, DType to) {
  Values inputs = node.inputs();
  for (Value& x : inputs)
    if (x.dtype() == from) x = cast(x, to);
  if (inputs == node.inputs()) return {};
  Values results = node.graph().add_node(node.op(), inputs).outputs();
  for (size_t k = 0; k < results.size(); ++k) results[k] = cast(results[k], node.output(k).dtype());
  return results;
}

}  // namespace ptec::inline passes
