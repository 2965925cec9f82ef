// The backend, and the forms into which it brings ops that it will not take as they are.
#include "backends/xnnpack/xnnpack.h"

#include "backends/lowerings.h"
#include "backends/xnnpack/payload.h"
#include "backends/xnnpack/plan.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::xnnpack {
namespace {

Value softmax_last(const Node& node, const Softmax& op) {
  if (op.log || op.axis == node.input().rank() - 1) return {};
  return move_axis(softmax(move_axis(node.input(), op.axis, -1), -1), -1, op.axis);
}

Value concat_in_groups(const Node& node, const Concat& op) {
  constexpr ptrdiff_t group = 5;
  Values parts = node.inputs();
  if (std::ssize(parts) <= group) return {};
  while (parts.size() > 1) {
    Values joined;
    for (auto first = parts.begin(); first != parts.end(); first += std::min(group, parts.end() - first))
      joined.push_back(concat({first, first + std::min(group, parts.end() - first)}, op.axis));
    parts = joined;
  }
  return parts[0];
}

// It has no bf16 on most CPUs, and sums f16 inexactly.
Values in_f32(Node& node) {
  if (node.as<Reduce>()) return in_dtype(node, DType::f16, DType::f32);
  return node.as<Conv>() || node.as<Linear>() || node.as<MatMul>() ? in_dtype(node, DType::bf16, DType::f32) : Values{};
}

}  // namespace

const Backend& backend() {
  static const Backend instance{
      .name = "xnnpack",
      .check = [](const Node& node) { plan(node); },
      .lowerings = {[](Node& node) { return in_layout(node, true); }, rule(softmax_last), rule(concat_in_groups),
                    in_f32},
      .emit = emit_delegate,
  };
  return instance;
}

}  // namespace ptec::xnnpack
