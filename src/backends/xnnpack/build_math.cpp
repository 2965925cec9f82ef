// The XNNPACK nodes for elementwise ops and reductions.
#include <algorithm>
#include <limits>

#include "backends/xnnpack/builders.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace ptec::xnnpack {
namespace {

// Its pooling adds each element to one f32, in which rounding errors pile up.
constexpr int64_t longest_average = 1 << 16;

// Adds an elementwise node, and returns a new tensor with its result.
int chain(Plan& p, Kind kind, const std::vector<int>& inputs) {
  return p.add({kind, inputs, p.temporary(Type(p.tensors[inputs[0]].type))});
}

// XNNPACK's root of infinity is NaN, and its logarithm of infinity or NaN is finite. So they get the nearest finite
// number, and what that leaves over is added to the result.
int with_infinities(Plan& p, Kind kind, int x) {
  const int finite = chain(p, Kind::clamp, {x});
  p.nodes.back().min = std::numeric_limits<float>::lowest();
  p.nodes.back().max = std::numeric_limits<float>::max();
  return chain(p, Kind::add, {chain(p, kind, {finite}), chain(p, Kind::subtract, {x, finite})});
}

void build(Plan& p, const Node& n, const Unary& op) {
  static const std::map<Unary::Fn, Kind> kinds{{Unary::abs, Kind::abs},
                                               {Unary::neg, Kind::negate},
                                               {Unary::floor, Kind::floor},
                                               {Unary::ceil, Kind::ceiling},
                                               {Unary::sqrt, Kind::square_root},
                                               {Unary::exp, Kind::exp},
                                               {Unary::log, Kind::log},
                                               {Unary::sin, Kind::sin},
                                               {Unary::cos, Kind::cos},
                                               {Unary::tanh, Kind::tanh},
                                               {Unary::sigmoid, Kind::sigmoid},
                                               {Unary::gelu, Kind::gelu},
                                               {Unary::gelu_tanh, Kind::approx_gelu},
                                               {Unary::hardswish, Kind::hardswish}};
  // It has a reciprocal square root, but that gives NaN for 0.
  require(kinds.contains(op.fn), "XNNPACK has no {}", op.fn);
  const Kind kind = kinds.at(op.fn);
  if (kind != Kind::square_root && kind != Kind::log) {
    direct(p, n, kind);
    return;
  }
  const int result = with_infinities(p, kind, p.use(n.input()));
  p.tensors[result].value = n.output();
}

void build(Plan& p, const Node& n, const Binary& op) {
  static const std::map<Binary::Fn, Kind> kinds{{Binary::add, Kind::add},         {Binary::sub, Kind::subtract},
                                                {Binary::mul, Kind::multiply},    {Binary::div, Kind::divide},
                                                {Binary::minimum, Kind::minimum}, {Binary::maximum, Kind::maximum},
                                                {Binary::prelu, Kind::prelu}};
  require(kinds.contains(op.fn), "XNNPACK has no {}", op.compares() ? "comparisons" : to_string(op.fn));
  if (op.fn == Binary::mul && n.input(0) == n.input(1))
    p.add({Kind::square, {p.use(n.input())}, p.use(n.output())});
  else
    direct(p, n, kinds.at(op.fn));
}

void build(Plan& p, const Node& n, const Clamp& op) {
  require(static_cast<float>(op.min) < static_cast<float>(op.max), "XNNPACK cannot clamp to one value");
  xnn::Node& node = direct(p, n, Kind::clamp);
  node.min = static_cast<float>(op.min);
  node.max = static_cast<float>(op.max);
}

void build(Plan& p, const Node& n, const Elu& op) {
  require(op.alpha > 0, "XNNPACK's ELU needs a positive alpha");
  direct(p, n, Kind::elu).parameter = static_cast<float>(op.alpha);
}

void build(Plan& p, const Node& n, const Cast& op) {
  const Value x = n.input();
  const bool widens_bytes = x.dtype() == DType::u8 && !x.type().encoding && op.to == DType::f32;
  if (x.dtype() != DType::boolean && !widens_bytes) {
    direct(p, n, Kind::convert);
    return;
  }
  // Bools and plain bytes enter as quantized ones, with a scale of 1.
  require(op.to == DType::f32 && x.rank() <= highest_rank && x.type().count() != 0, "XNNPACK casts bools to f32 only");
  p.tensors.push_back({.type = x.type(), .value = x, .format = {xnn::Datatype::quint8}});
  p.add({Kind::convert, {0}, p.use(n.output())});
}

void build(Plan& p, const Node& n, const Softmax& op) {
  require(!op.log, "XNNPACK has no log-softmax");
  require(op.axis == n.input().rank() - 1, "XNNPACK's softmax is over the last axis");
  direct(p, n, Kind::softmax);
}

void build(Plan& p, const Node& n, const Reduce& op) {
  const Value x = n.input();
  require(op.fn == Reduce::sum || op.fn == Reduce::mean, "XNNPACK cannot reduce by {}", op.fn);
  require(product(picked(x.shape(), op.axes)).upper() <= longest_average,
          "XNNPACK loses accuracy over so many elements");
  const int input = p.use(x), output = p.use(n.output());
  const int64_t first = op.axes[0], last = op.axes.back();
  if (op.fn == Reduce::mean && op.axes == Ints{x.rank() - 3, x.rank() - 2}) {
    p.add({Kind::global_avg_pool, {input}, output, xnn::keep_dims});
    return;
  }
  const Size count = product(x.shape(), first, last + 1), outer = product(x.shape(), 0, first),
             inner = product(x.shape(), last + 1);
  require(count == product(picked(x.shape(), op.axes)), "XNNPACK reduces neighbouring axes only");
  const auto as = [&](const Shape& shape) {
    return shape == x.shape() ? input : reshaped(p, input, p.temporary(x.type().with(shape)));
  };
  const auto finish = [&](xnn::Node node, const Shape& shape) {
    node.output = shape == n.output().shape() ? output : p.temporary(x.type().with(shape));
    if (p.add(node) != output) reshaped(p, node.output, output);
  };
  if (op.fn == Reduce::mean && (inner != 1 || count.upper() > longest_weighted_row || !count.is_static()))
    return finish({Kind::global_avg_pool, {as({outer, count, 1, inner})}, 0, xnn::keep_dims}, {outer, 1, 1, inner});
  // A product with a row of weights is exact for sums, and much the quicker along the last axis.
  require(count.value() <= longest_weighted_row, "XNNPACK has no sum over so many elements");
  const Constant weights =
      filled(DType::f32, {1, count.value()}, op.fn == Reduce::mean ? 1.0 / static_cast<double>(count.value()) : 1);
  if (inner != 1)
    return finish({Kind::batch_matmul, {p.constant(weights), as({outer, count, inner})}}, {outer, 1, inner});
  const Shape rows = first == x.rank() - 1 ? x.shape() : Shape{outer, count};
  finish({Kind::fully_connected, {as(rows), p.constant(weights, true)}}, x.type().with(rows).with_size(-1, 1).shape);
}

}  // namespace

bool plan_math(Plan& plan, const Node& node) {
  return visit_op<Unary, Binary, Clamp, Elu, Cast, Softmax, Reduce>(node,
                                                                    [&](const auto& op) { build(plan, node, op); });
}

}  // namespace ptec::xnnpack
