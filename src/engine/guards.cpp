#include "engine/guards.h"

#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/rotary.h"
#include "ops/shape.h"

namespace ptec::inline engine {

void Guard::check(const Bindings& sizes) const {
  const int64_t a = left.evaluate(sizes), b = right.evaluate(sizes);
  if (equal ? a != b : a > b)
    throw Error("{}: {}", node->origin(),
                equal ? fmt::format("the sizes {} and {} do not match", a, b)
                      : fmt::format("it reaches {} past the end of its input", a - b))
        .help("give inputs that the model accepts");
}

void add_guards(const Node& node, std::vector<Guard>& guards) {
  const auto same = [&](const Size& a, const Size& b) {
    if (a != b && !(a.is_static() && b.is_static()))
      guards.push_back({.node = &node, .left = a, .right = b, .equal = true});
  };
  const auto at_most = [&](const Size& a, const Size& b) {
    if ((b - a).lower() < 0) guards.push_back({.node = &node, .left = a, .right = b, .equal = false});
  };
  if (node.inputs().empty() || node.outputs().empty()) return;
  const Value x = node.input(), y = node.output();
  // All but the last `own` axes of each operand broadcast to the result's.
  const auto broadcasts = [&](int64_t own) {
    for (const Value operand : node.inputs())
      for (int64_t back = own + 1; back <= operand.rank(); ++back)
        if (operand.size(-back) != 1) same(operand.size(-back), y.size(-back));
  };
  if (const auto* cut = node.as<Slice>()) {
    at_most(0, cut->start);
    at_most(min(cut->length, 1) * (cut->start + (cut->length - 1) * cut->step + 1), x.size(cut->axis));
  } else if (const auto* join = node.as<Concat>()) {
    for (const Value part : node.inputs())
      for (int64_t axis = 0; axis < y.rank(); ++axis)
        axis == join->axis ? at_most(0, part.size(axis)) : same(part.size(axis), y.size(axis));
  } else if (const auto* border = node.as<Pad>()) {
    for (int64_t axis = 0; axis < y.rank(); ++axis) at_most(0, min(border->before[axis], border->after[axis]));
  } else if (node.as<Reshape>()) {
    same(x.type().count(), y.type().count());
  } else if (node.as<Expand>() || node.as<Rotary>() || node.op().has(elementwise)) {
    broadcasts(0);
  } else if (const auto* put = node.as<Put>()) {
    for (int64_t axis = 0; axis < y.rank(); ++axis)
      same(node.input(2).size(axis), axis == put->axis ? node.input(1).size(0) : y.size(axis));
  } else if (const auto* product = node.as<MatMul>()) {
    broadcasts(2);
    same(x.size(-1), node.input(1).size(product->transpose_b ? -1 : -2));
  } else if (node.as<Attention>()) {
    broadcasts(2);
    same(x.size(-1), node.input(1).size(-1));
    if (x.size(-2) != 1) same(x.size(-2), y.size(-2));
    for (const int back : {1, 2})
      if (node.inputs().size() == 4 && node.input(3).size(-back) != 1)
        same(node.input(3).size(-back), back == 1 ? node.input(1).size(-2) : y.size(-2));
  } else if (const auto* conv = node.as<Conv>()) {
    same(x.size(conv->window.channel_axis()), node.input(1).size(conv->window.channel_axis()) * conv->groups);
  } else if (node.as<Linear>() || node.as<Norm>()) {
    for (size_t k = 1; k < (node.as<Norm>() ? node.inputs().size() : 2); ++k) same(x.size(-1), node.input(k).size(-1));
  }
}

}  // namespace ptec::inline engine
