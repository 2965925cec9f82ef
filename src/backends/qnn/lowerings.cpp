#include "backends/qnn/lowerings.h"

#include <algorithm>
#include <numbers>

#include "backends/qnn/builders.h"
#include "backends/qnn/window_lowerings.h"
#include "ops/attention.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "passes/lowerings.h"
#include "passes/masks.h"
#include "passes/passes.h"

namespace ptec::qnn {
namespace {

constexpr int64_t most_lookups = 1 << 22;

Value attention(const ptec::Node& node, const Attention& op) { return op.pieces(node.inputs(), hidden_score); }

// Each is as good as fp16, and no better.
Value formula(const ptec::Node& node, const Unary& op) {
  const Value x = node.input();
  if (x.dtype() != DType::f32 && x.dtype() != DType::f16) return {};
  // Near zero, the general form would cancel to nothing.
  const auto near_zero = [&](Value series, Value general) { return where(less(abs(x), 1.0 / 16), series, general); };
  switch (op.fn) {
    case Unary::expm1: return near_zero(x * (x * 0.5 + 1), exp(x) - 1);
    case Unary::log1p: return near_zero(x * (x * -0.5 + 1), log(x + 1));
    // The usual form, a floor plus a ceiling, crashes the compiler.
    case Unary::trunc: return unary(Unary::sign, x) * floor(abs(x));
    case Unary::tan: return unary(Unary::sin, x) / unary(Unary::cos, x);
    case Unary::asin: return unary(Unary::atan, x / (sqrt((1 - x) * (1 + x)) + 1)) * 2;
    case Unary::acos: return std::numbers::pi / 2 - unary(Unary::asin, x);
    case Unary::sinh: return near_zero(x, (exp(x) - exp(-x)) * 0.5);
    case Unary::cosh: return (exp(x) + exp(-x)) * 0.5;
    case Unary::atanh: return near_zero(x, log((1 + x) / (1 - x)) * 0.5);
    case Unary::erf: {
      const Value t = clamp(x, -4, 4);
      return tanh(t * (t * t * 0.10278 + 1.12838));
    }
    default: return {};
  }
}

Value arithmetic(const ptec::Node& node, const Binary& op) {
  const Value a = node.input(0), b = node.input(1);
  if (a.dtype() == DType::boolean) {
    if (op.fn == Binary::ne || op.fn == Binary::eq)
      return op.fn == Binary::ne ? binary(Binary::bitwise_xor, a, b) : ~binary(Binary::bitwise_xor, a, b);
    return cast(binary(op.fn, cast(a, DType::i32), cast(b, DType::i32)), node.output().dtype());
  }
  if (a.dtype() != DType::f32 && a.dtype() != DType::f16) return {};
  switch (op.fn) {
    case Binary::floor_div: return floor(a / b);
    case Binary::remainder: return a - floor(a / b) * b;
    case Binary::fmod: return a - unary(Unary::trunc, a / b) * b;
    default: return {};
  }
}

// any and all
Value reduce_flags(const ptec::Node& node, const Reduce& op) {
  if (node.input().dtype() != DType::boolean) return {};
  return greater(reduce(op.fn, cast(node.input(), DType::f32), op.axes), 0.5);
}

Values top_k_last(ptec::Node& node) {
  const auto* op = node.as<TopK>();
  if (!op || op->axis == node.input().rank() - 1) return {};
  Values results = top_k(move_axis(node.input(), op->axis, -1), -1, op->k, op->largest);
  for (Value& y : results) y = move_axis(y, -1, op->axis);
  return results;
}

// QNN's scatter cannot add. With constant positions, each result is a sum of elements that can be looked up.
Value scatter_as_sums(const ptec::Node& node, const Scatter& op) {
  const Value x = node.input(0), elements = node.input(2);
  if (!op.accumulate || !node.input(1).constant() || !x.type().is_static()) return {};
  const Ints positions = node.input(1).constant()->load().values<int64_t>();
  const Lanes from(fixed(elements.shape()), op.axis), to(fixed(x.shape()), op.axis);
  const int64_t count = x.type().count().value(), zero = std::ssize(positions);
  Ints terms(count), table;
  for (int64_t lane = 0; lane < from.count(); ++lane)
    for (int64_t k = 0; k < from.size; ++k) {
      const int64_t position = positions[from.at(lane, k)];
      if (position < 0 || position >= to.size) return {};
      const int64_t target = to.at(lane, position), place = terms[target]++ * count + target;
      if (place >= most_lookups) return {};
      if (place >= std::ssize(table)) table.resize(terms[target] * count, zero);
      table[place] = from.at(lane, k);
    }
  const Value found = take(pad(flatten(elements), 0, 0, 1), 0, constant(node.graph(), table));
  return x + reshape(sum(reshape(found, {std::ssize(table) / count, count}), {0}), x.shape());
}

// The same for positions that vary: a product with a matrix that has a one for each slice.
Value put_as_product(const ptec::Node& node, const Put& op) {
  const Value x = node.input(0), positions = node.input(1);
  const Size count = x.size(op.axis) * positions.size(0);
  if (!op.accumulate || positions.constant() || !is_float(x.dtype()) || !count.is_static() ||
      count.value() > most_lookups)
    return {};
  const Value chosen = cast(equal(unsqueeze(iota(node.graph(), x.size(op.axis)), 1), positions), x.dtype());
  const Shape slices{product(x.shape(), 0, op.axis), positions.size(0), product(x.shape(), op.axis + 1)};
  return x + reshape(matmul(chosen, reshape(node.input(2), slices)), x.shape());
}

Value softmax_of_one(const ptec::Node& node, const Softmax& op) {
  return node.input().size(op.axis) == 1 ? full(node.graph(), node.output().type(), op.log ? 0 : 1) : Value();
}

Value shift_apart(const ptec::Node& node, const Norm& op) {
  if (op.centered || node.inputs().size() < 3) return {};
  return add_op(op, {node.input(0), node.input(1)}) + node.input(2);
}

Value linear_of_one_input(const ptec::Node& node, const Linear&) {
  if (node.input().size(-1) != 1) return {};
  const Value y = node.input() * flatten(node.input(1));
  return node.inputs().size() == 3 ? y + node.input(2) : y;
}

}  // namespace

bool prepare(ptec::Graph& graph) {
  const bool shuffles = recompose_shuffles(graph), masks = bound_masks(graph, hidden_score);
  return rewrite(graph, {max_pool_padding_rule()}) || shuffles || masks;
}

std::vector<Rule> lowerings() {
  std::vector<Rule> rules{[](ptec::Node& node) { return in_layout(node, true); },
                          rule(softmax_of_one),
                          softmax_last,
                          top_k_last,
                          rule(attention),
                          rule(formula),
                          rule(arithmetic),
                          rule(reduce_flags),
                          rule(shift_apart),
                          rule(linear_of_one_input),
                          rule(scatter_as_sums),
                          rule(put_as_product)};
  std::ranges::copy(window_lowerings(), std::back_inserter(rules));
  return rules;
}

}  // namespace ptec::qnn
