// The XNNPACK nodes for each op.
#include <algorithm>

#include "backends/xnnpack/plan.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace ptec::xnnpack {
namespace {

using xnn::Kind;
constexpr int64_t highest_rank = 6;
// A longer row is reduced without a constant of its own length.
constexpr int64_t longest_weighted_row = 1 << 14;

// The node's own inputs and output, on one XNNPACK node.
xnn::Node& direct(Plan& p, const Node& n, Kind kind) {
  xnn::Node node{kind};
  for (const Value x : n.inputs()) node.inputs.push_back(p.use(x));
  node.output = p.use(n.output());
  return p.nodes.emplace_back(node);
}

Constant filled(DType dtype, const Ints& sizes, double value) {
  return Constant(Tensor::of(dtype, sizes, std::vector(product(sizes), value)));
}

int reshaped(Plan& p, int input, int output) {
  Ints sizes;
  for (const Size& size : p.tensors[output].type.shape) sizes.push_back(size.is_static() ? size.value() : 0);
  require(std::ranges::count(sizes, 0) <= 1, "XNNPACK can reshape with only one size that varies");
  return p.add({.kind = Kind::reshape, .inputs = {input}, .output = output, .first = sizes});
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
  direct(p, n, kinds.at(op.fn));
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
  if (x.dtype() != DType::boolean) {
    direct(p, n, Kind::convert);
    return;
  }
  // Bools enter as bytes with a scale of 1.
  require(op.to == DType::f32 && x.rank() <= highest_rank && x.type().count() != 0, "XNNPACK casts bools to f32 only");
  p.tensors.push_back({x.type(), x});
  p.add({Kind::convert, {0}, p.use(n.output())});
}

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
  require(n.inputs().size() >= 2 && n.inputs().size() <= most_concatenated, "XNNPACK joins 2 to {} tensors",
          most_concatenated);
  direct(p, n, Kind::concatenate).first = {op.axis};
}

void build(Plan& p, const Node& n, const Pad& op) {
  xnn::Node& node = direct(p, n, Kind::pad);
  node.first = fixed(op.before);
  node.second = fixed(op.after);
  node.parameter = static_cast<float>(op.value);
}

void build(Plan& p, const Node& n, const Softmax& op) {
  require(!op.log, "XNNPACK has no log-softmax");
  require(op.axis == n.input().rank() - 1, "XNNPACK's softmax is over the last axis");
  direct(p, n, Kind::softmax);
}

void build(Plan& p, const Node& n, const Reduce& op) {
  const Value x = n.input();
  require(op.fn == Reduce::sum || op.fn == Reduce::mean, "XNNPACK cannot reduce by {}", op.fn);
  require(x.dtype() == DType::f32, "XNNPACK sums accurately in f32 only, not in {}", x.dtype());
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
      filled(x.dtype(), {1, count.value()}, op.fn == Reduce::mean ? 1.0 / static_cast<double>(count.value()) : 1);
  if (inner != 1)
    return finish({Kind::batch_matmul, {p.constant(weights), as({outer, count, inner})}}, {outer, 1, inner});
  const Shape rows = first == x.rank() - 1 ? x.shape() : Shape{outer, count};
  finish({Kind::fully_connected, {as(rows), p.constant(weights, true)}}, x.type().with(rows).with_size(-1, 1).shape);
}

void build(Plan& p, const Node& n, const MatMul& op) {
  p.add({Kind::batch_matmul,
         {p.use(n.input(0)), p.weight(n.input(1))},
         p.use(n.output()),
         op.transpose_b ? xnn::transpose_b : 0});
}

void build(Plan& p, const Node& n, const Linear&) {
  require(std::all_of(n.inputs().begin() + 1, n.inputs().end(), [](Value x) { return x.constant(); }),
          "XNNPACK packs constant weights only");
  xnn::Node node{Kind::fully_connected, {p.use(n.input())}, p.use(n.output())};
  for (size_t k = 1; k < n.inputs().size(); ++k) node.inputs.push_back(p.weight(n.input(k)));
  p.add(node);
}

xnn::Window window_of(const Window& w, const Ints& size) {
  require(w.rank() == 2 && w.channels_last, "XNNPACK's windows are 2-D and channels-last");
  const auto pair = [](const Ints& list) { return std::array{static_cast<int>(list[0]), static_cast<int>(list[1])}; };
  return {pair(size), pair(w.stride), pair(w.dilation), pair(w.before), pair(w.after)};
}

void build(Plan& p, const Node& n, const Conv& op) {
  xnn::Node node{op.transposed ? Kind::conv_transpose : Kind::conv, {p.use(n.input())}, p.use(n.output())};
  require(std::all_of(n.inputs().begin() + 1, n.inputs().end(), [](Value x) { return x.constant(); }),
          "XNNPACK convolves with constant filters only");
  const Ints sizes = fixed(n.input(1).shape());
  xnn::Window& w = node.window = window_of(op.window, {sizes.begin() + 1, sizes.end()});
  w.groups = static_cast<int>(op.groups);
  w.group_inputs = static_cast<int>(sizes[3]);
  w.group_outputs = static_cast<int>(sizes[0] / op.groups);
  Constant filter = *n.input(1).constant();
  if (op.transposed) {
    for (const int k : {0, 1}) {
      require(op.extra[k] < w.stride[k], "XNNPACK's output padding must be less than the stride");
      w.adjustment[k] = static_cast<int>(op.extra[k]);
    }
  } else if (w.group_inputs == 1 && w.groups > 1) {
    require(w.group_outputs > 1 || sizes[1] * sizes[2] <= most_depthwise_taps,
            "XNNPACK's depthwise kernels have at most {} taps", most_depthwise_taps);
    node.kind = Kind::depthwise_conv;
    filter = Constant::derive(Permute{{3, 1, 2, 0}}, {filter});
  }
  node.inputs.push_back(p.constant(filter, true));
  if (n.inputs().size() == 3) node.inputs.push_back(p.weight(n.input(2)));
  p.add(node);
}

void build(Plan& p, const Node& n, const Pool& op) {
  const xnn::Window& w = direct(p, n, op.average ? Kind::avg_pool : Kind::max_pool).window =
      window_of(op.window, op.size);
  // With dilation, it reads the nearest pixel in place of padding, and that may lie between the taps.
  require(w.dilation == std::array{1, 1} || (!op.average && !op.window.padded()), "XNNPACK cannot dilate this pool");
}

void build(Plan& p, const Node& n, const Resize& op) {
  require(op.mode == Resize::linear && op.sizes.size() == 2 && op.channels_last,
          "XNNPACK's resize is bilinear and channels-last");
  xnn::Node& node = direct(p, n, Kind::resize_bilinear);
  node.first = fixed(op.sizes);
  node.flags = op.align_corners ? xnn::align_corners : 0;
}

template <class... Ops>
bool dispatch(Plan& plan, const Node& node) {
  return ((node.as<Ops>() && (build(plan, node, *node.as<Ops>()), true)) || ...);
}

}  // namespace

int Plan::add(Tensor tensor) {
  const Type& type = tensor.type;
  require(type.dtype == DType::f32 || type.dtype == DType::f16, "XNNPACK does not compute in {}", type.dtype);
  require(type.rank() <= highest_rank, "XNNPACK takes at most {} axes, not {}", highest_rank, type.rank());
  require(type.count() != 0, "XNNPACK does not take empty tensors");
  tensors.push_back(std::move(tensor));
  return static_cast<int>(tensors.size()) - 1;
}

Plan plan(const Node& node) {
  Plan result;
  const bool known = dispatch<Unary, Binary, Clamp, Elu, Cast, Reshape, Permute, Expand, Slice, Concat, Pad, Softmax,
                              Reduce, MatMul, Linear, Conv, Pool, Resize>(result, node);
  require(known, "XNNPACK has no {}", node.op().info().name);
  require(!std::ranges::all_of(node.inputs(), &Value::constant),
          "its operands are all constant, but its result is too large to store");
  return result;
}

}  // namespace ptec::xnnpack
