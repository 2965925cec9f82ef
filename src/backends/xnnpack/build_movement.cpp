// The XNNPACK nodes for ops that move or look up data.
#include <algorithm>

#include "backends/partition.h"
#include "backends/xnnpack/builders.h"
#include "ops/shape.h"

namespace ptec::xnnpack {
namespace {

void build(Plan& p, const Node& n, const Reshape&) {
  const int input = p.use(n.input());
  reshaped(p, input, p.use(n.output()));
}

void build(Plan& p, const Node& n, const Permute& op) { direct(p, n, Kind::transpose).first = op.order; }

void build(Plan& p, const Node& n, const Expand& op) {
  Ints sizes;
  for (int64_t axis = 0; axis < n.input().rank(); ++axis)
    sizes.push_back(n.input().size(axis) == 1 ? op.shape[axis].value() : 1);
  require(product(sizes) <= longest_weighted_row,
          "XNNPACK broadcasts by multiplying with ones, and this needs too many");
  p.add({Kind::multiply, {p.use(n.input()), p.constant(filled(n.input().dtype(), sizes, 1))}, p.use(n.output())});
}

void build(Plan& p, const Node& n, const Slice& op) {
  require(op.step == 1, "XNNPACK cannot slice in steps");
  xnn::Node& node = direct(p, n, Kind::slice);
  for (int64_t axis = 0; axis < n.input().rank(); ++axis) {
    const Size& size = n.output().size(axis);
    node.first.push_back(axis == op.axis ? op.start.value() : 0);
    node.second.push_back(axis == op.axis || size.is_static() ? size.value() : 0);
  }
}

void build(Plan& p, const Node& n, const Concat& op) {
  require(n.inputs().size() >= 2, "XNNPACK joins two tensors or more");
  require(n.inputs().size() < most_delegate_arguments, "XNNPACK takes at most {} tensors in one call",
          most_delegate_arguments);
  std::vector<int> parts;
  for (const Value x : n.inputs()) parts.push_back(p.use(x));
  // A node joins five at most, so more take a tree.
  while (std::ssize(parts) > most_concatenated) {
    std::vector<int> joined;
    for (auto first = parts.begin(); first != parts.end();) {
      const std::vector<int> group(first, first + std::min<int64_t>(most_concatenated, parts.end() - first));
      first += std::ssize(group);
      Types types;
      for (const int part : group) types.push_back(p.tensors[part].type);
      joined.push_back(group.size() == 1 ? group[0]
                                         : p.add({.kind = Kind::concatenate,
                                                  .inputs = group,
                                                  .output = p.temporary(op.infer(types)),
                                                  .first = {op.axis}}));
    }
    parts = joined;
  }
  p.add({.kind = Kind::concatenate, .inputs = parts, .output = p.use(n.output()), .first = {op.axis}});
}

void build(Plan& p, const Node& n, const Pad& op) {
  xnn::Node& node = direct(p, n, Kind::pad);
  node.first = fixed(op.before);
  node.second = fixed(op.after);
  node.parameter = static_cast<float>(op.value);
}

}  // namespace

bool plan_movement(Plan& plan, const Node& node) {
  return visit_op<Reshape, Permute, Expand, Slice, Concat, Pad>(node, [&](const auto& op) { build(plan, node, op); });
}

}  // namespace ptec::xnnpack
