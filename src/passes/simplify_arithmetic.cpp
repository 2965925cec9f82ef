// Rules that drop or shrink arithmetic. None changes a result by more than the sign of a zero.
#include <algorithm>

#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "passes/rules.h"

namespace ptec::inline passes {
namespace {

// f(expand(x)) -> expand(f(x))
Values broadcast_late(Node& node) {
  if (!node.op().has(elementwise)) return {};
  Values inputs = node.inputs();
  std::ranges::transform(inputs, inputs.begin(), unexpanded);
  return inputs == node.inputs() ? Values{} : Values{expand(remake(node, inputs), node.output().shape())};
}

Value broadcast_batches_late(const Node& node, const MatMul&) {
  Values inputs = node.inputs();
  for (Value& x : inputs)
    if (unexpanded(x).size(-1) == x.size(-1) && unexpanded(x).size(-2) == x.size(-2)) x = unexpanded(x);
  return inputs == node.inputs() ? Value() : expand(remake(node, inputs), node.output().shape());
}

Value shrink_mask(const Node& node, const Attention& op) {
  Values inputs = node.inputs();
  if (inputs.size() < 4) return {};
  inputs[3] = unexpanded(inputs[3]);
  if (inputs[3].uniform() == (inputs[3].dtype() == DType::boolean ? 1 : 0)) inputs.pop_back();
  return inputs == node.inputs() ? Value() : expand(add_op(op, inputs), node.output().shape());
}

// f(reshape(x)) -> reshape(f(x)), which brings an activation next to the layer before it, and reshapes together.
Values reshape_late(Node& node) {
  if (!node.op().has(elementwise) || node.inputs().size() != 1 || !node.input().from<Reshape>() ||
      node.as<Dequantize>() || !used_once(node.input()))
    return {};
  return {reshape(remake(node, {node.input().producer().input()}), node.output().shape())};
}

Value drop_identity(const Node& node, const Binary& op) {
  for (const int side : {1, 0}) {
    const std::optional<double> number = node.input(side).uniform();
    if (!number) continue;
    const Value x = node.input(1 - side);
    const bool is_bool = x.dtype() == DType::boolean;
    bool identity = false;
    switch (op.fn) {
      case Binary::add:
      case Binary::bitwise_or:
      case Binary::bitwise_xor: identity = number == 0; break;
      case Binary::mul: identity = number == 1; break;
      case Binary::sub: identity = number == 0 && side == 1; break;
      case Binary::div:
      case Binary::prelu: identity = number == 1 && side == 1; break;
      case Binary::bitwise_and: identity = is_bool && number == 1; break;
      case Binary::maximum:
      case Binary::minimum:
        if (!is_float(x.dtype()) || std::isnan(*number) || x.constant()) break;
        return expand(op.fn == Binary::maximum ? clamp(x, *number, INFINITY) : clamp(x, -INFINITY, *number),
                      node.output().shape());
      default: break;
    }
    if (identity) return expand(x, node.output().shape());
  }
  return {};
}

Value fold_uniform_where(const Node& node, const Where&) {
  const std::optional<double> condition = node.input().uniform();
  return condition ? expand(node.input(*condition != 0 ? 1 : 2), node.output().shape()) : Value();
}

Value merge_clamps(const Node& node, const Clamp& op) {
  const Clamp* inner = node.input().from<Clamp>();
  if (!inner) return {};
  return clamp(node.input().producer().input(), std::clamp(inner->min, op.min, op.max),
               std::clamp(inner->max, op.min, op.max));
}

bool holds_exactly(DType wide, DType narrow) {
  return narrow == DType::boolean || (is_float(wide) == is_float(narrow) && promote(wide, narrow) == wide);
}

Value merge_casts(const Node& node, const Cast& op) {
  const Value x = node.input();
  if (x.dtype() == op.to) return x;
  return x.from<Cast>() && holds_exactly(x.dtype(), x.producer().input().dtype()) ? cast(x.producer().input(), op.to)
                                                                                  : Value();
}

Value drop_trivial_axes(const Node& node, const Reduce& op) {
  Ints axes = op.axes;
  return std::erase_if(axes, [&](int64_t axis) { return node.input().size(axis) == 1; })
             ? reduce(op.fn, node.input(), axes)
             : Value();
}

}  // namespace

std::vector<Rule> arithmetic_rules() {
  return {broadcast_late,         rule(broadcast_batches_late), rule(shrink_mask),  reshape_late,
          rule(drop_identity),    rule(fold_uniform_where),     rule(merge_clamps), rule(merge_casts),
          rule(drop_trivial_axes)};
}

}  // namespace ptec::inline passes
