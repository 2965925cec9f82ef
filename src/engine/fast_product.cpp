// Products of two activations, and attention. They read their operands through permutes and slices, and write their
// result through the permute that follows.
#include "engine/stack.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec {
namespace {

void multiply(const Call& call, const Stack& a, const Stack& b, bool transposed, const Stack& out) {
  Panels right(call, b, transposed);
  right.pack(call.machine.shared.take(right.all));
  each_block(call, out, right.k, [&](int64_t index, int64_t first, int64_t rows, Bench&) {
    right.multiply(a.matrix(call, out, index) + first * a.stride(call), a.stride(call), rows, out, index, right.k,
                   right.n, out.matrix(call, out, index) + first * out.stride(call), out.stride(call));
  });
}

}  // namespace

FastStep fast_product(const Node& last, Planner& planner) {
  const auto* moved = last.as<Permute>();
  if (moved && (!has_one_use(last.input()) || moved->order.empty() || moved->order.back() != last.input().rank() - 1))
    return {};
  // A later step may read the product itself, through a view of the permute.
  if (moved && planner.needed[last.input().id()]) return {};
  const Node& node = moved ? last.input().producer() : last;
  const auto* attention = node.as<Attention>();
  if (attention ? !(attention->scale > 0) || node.input(1).size(-2) != node.input(2).size(-2) : !node.as<MatMul>())
    return {};
  if (!is_f32(node.input())) return {};
  planner.main = &node;
  Stack out{last.output().id(), View::of(last.output())};
  if (moved) out.view.sizes = node.output().shape(), out.view.strides = picked(out.view.strides, inverse(moved->order));
  out.view = out.view.shared(planner);
  if (attention) return attend(node, out, planner);
  const Stack a = Stack::of(node.input(0), false, planner), b = Stack::of(node.input(1), true, planner);
  return [=, transposed = node.as<MatMul>()->transpose_b](const Call& call) { multiply(call, a, b, transposed, out); };
}

}  // namespace ptec
