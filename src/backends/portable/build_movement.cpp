// The kernels for ops that move or look up data.
#include <algorithm>

#include "backends/portable/builders.h"
#include "ops/create.h"
#include "ops/empty.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::portable {
namespace {

// A number as the kind of scalar that a kernel on `dtype` takes.
Kernel::Argument number(double value, DType dtype) {
  if (is_float(dtype)) return value;
  return Size(value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(value));
}

Kernel build(const Node& n, const Permute& op) {
  return {"aten::permute_copy.out", {n.input(), shape_of(op.order), out}};
}

Kernel build(const Node& n, const Expand& op) { return {"aten::expand_copy.out", {n.input(), op.shape, false, out}}; }

Kernel build(const Node& n, const Concat& op) { return {"aten::cat.out", {n.inputs(), Size(op.axis), out}}; }

Kernel build(const Node& n, const Slice& op) {
  return {"aten::slice_copy.Tensor_out",
          {n.input(), Size(op.axis), op.start, op.start + op.length * op.step, Size(op.step), out}};
}

Kernel build(const Node& n, const Pad& op) {
  require(n.input().type().count().lower() > 0, "its kernel does not take an empty input");
  Shape amounts;
  for (size_t axis = op.before.size(); axis-- > 0;) amounts.insert(amounts.end(), {op.before[axis], op.after[axis]});
  const DType dtype = n.input().dtype();
  return {"aten::constant_pad_nd.out",
          {n.input(), amounts, number(Tensor::of(dtype, {}, std::vector{op.value}).values<double>()[0], dtype), out}};
}

Kernel build(const Node&, const Iota& op) { return {"aten::arange.out", {op.count, out}}; }

Kernel build(const Node&, const SizeValue& op) { return {"aten::scalar_tensor.out", {op.size, out}}; }

Kernel::Indices indices_on_axis(Value positions, int64_t axis) {
  Kernel::Indices indices{Values(axis + 1)};
  indices.values.back() = positions;
  return indices;
}

Kernel build(const Node& n, const Take& op) {
  require(n.input(1).rank() == 1, "its kernel takes a vector of positions");
  // index_select refuses an empty axis, even with no positions, as when no box has passed a threshold.
  if (data_may_empty(n.input(0).size(op.axis)) && n.input(1).size(0).lower() <= 0)
    return {"aten::index.Tensor_out", {n.input(0), indices_on_axis(n.input(1), op.axis), out}};
  return {"aten::index_select.out", {n.input(0), Size(op.axis), n.input(1), out}};
}

KernelPlan build(const Node& n, const Put& op) {
  const Kernel::Indices indices = indices_on_axis(n.input(1), op.axis);
  KernelPlan plan{{"aten::index_put.out", {n.input(0), indices, n.input(2), op.accumulate, out}}};
  if (!op.accumulate) plan.in_place = {"aten::index_put_", {n.input(0), indices, n.input(2), false}};
  return plan;
}

Kernel build(const Node& n, const Gather& op) {
  return {"aten::gather.out", {n.input(0), Size(op.axis), n.input(1), false, out}};
}

Kernel build(const Node& n, const Scatter& op) {
  return {op.accumulate ? "aten::scatter_add.out" : "aten::scatter.src_out",
          {n.input(0), Size(op.axis), n.input(1), n.input(2), out}};
}

Kernel build(const Node& n, const Nonzero&) { return {"aten::nonzero.out", {n.input(), out}}; }

}  // namespace

std::optional<KernelPlan> plan_movement(const Node& node) {
  std::optional<KernelPlan> plan;
  visit_op<Permute, Expand, Concat, Slice, Pad, Iota, SizeValue, Take, Put, Gather, Scatter, Nonzero>(
      node, [&](const auto& op) { plan = KernelPlan{build(node, op)}; });
  return plan;
}

}  // namespace ptec::portable
