// The kernel for each op. The runtime looks kernels up by name alone, so every limit on dtypes and shapes is here.
#include <algorithm>

#include "backends/emit.h"
#include "backends/portable/portable.h"
#include "ops/conv.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace ptec::portable {
namespace {

using None = Kernel::None;
constexpr Kernel::Result out{};

// A number as the kind of scalar that a kernel on `dtype` takes.
Kernel::Argument number(double value, DType dtype) {
  if (is_float(dtype)) return value;
  return Size(value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(value));
}

void need_numbers(Value x) { require(x.dtype() != DType::boolean, "its kernel does not take bools"); }
void need_full_precision(Value x) {
  require(!is_half(x.dtype()), "its kernel does not take {}, or loses accuracy in it", x.dtype());
}
void need_plain_2d(const Window& w) {
  require(w.rank() == 2 && !w.channels_last && w.before == w.after,
          "its kernel is 2-D, channels-first and evenly padded");
}

Kernel build(const Node& n, const Unary& op) {
  const Value x = n.input();
  if (op.fn == Unary::gelu || op.fn == Unary::gelu_tanh)
    return {"aten::gelu.out", {x, std::string(op.fn == Unary::gelu ? "none" : "tanh"), out}};
  if (op.fn == Unary::bitwise_not)
    return {x.dtype() == DType::boolean ? "aten::logical_not.out" : "aten::bitwise_not.out", {x, out}};
  need_numbers(x);
  // The kernel gives NaN for NaN, where PyTorch gives 0.
  require(op.fn != Unary::sign, "the kernel for sign mishandles NaN");
  const std::string name = fmt::format("aten::{}.out", op.fn);
  require(!kernel_signature(name).empty(), "there is no kernel for {}", op.fn);
  return {name, {x, out}};
}

Kernel build(const Node& n, const Binary& op) {
  const Value a = n.input(0), b = n.input(1);
  const bool real = is_float(a.dtype());
  const auto named = [&](std::string_view name) { return Kernel{fmt::format("aten::{}", name), {a, b, out}}; };
  if (op.compares() || (op.fn >= Binary::bitwise_and && op.fn <= Binary::bitwise_xor))
    return named(fmt::format("{}.Tensor_out", op.fn));
  need_numbers(a);
  switch (op.fn) {
    case Binary::add:
    case Binary::sub: return {fmt::format("aten::{}.out", op.fn), {a, b, Size(1), out}};
    case Binary::mul:
    case Binary::minimum:
    case Binary::maximum:
    case Binary::atan2: return named(fmt::format("{}.out", op.fn));
    case Binary::shift_left: return named("bitwise_left_shift.Tensor_out");
    case Binary::shift_right: return named("bitwise_right_shift.Tensor_out");
    case Binary::prelu:
      require(b.uniform() && a.type() == n.output().type(), "its kernel takes one constant slope");
      return {"aten::leaky_relu.out", {a, *b.uniform(), out}};
    case Binary::floor_div: require(!real, "its kernel rounds floats wrongly"); return named("floor_divide.out");
    case Binary::remainder: throw Error("its kernel gets signs wrong");
    default:
      require(real, "the kernel for {} goes through floating point, which is inexact for {}", op.fn, a.dtype());
      return named(op.fn == Binary::div   ? "div.out"
                   : op.fn == Binary::pow ? "pow.Tensor_Tensor_out"
                                          : "fmod.Tensor_out");
  }
}

Kernel build(const Node& n, const Where&) {
  return {"aten::where.self_out", {n.input(0), n.input(1), n.input(2), out}};
}
Kernel build(const Node& n, const Cast&) {
  return {"dim_order_ops::_to_dim_order_copy.out", {n.input(), false, None(), out}};
}
Kernel build(const Node& n, const Elu& op) { return {"aten::elu.out", {n.input(), op.alpha, Size(1), Size(1), out}}; }

Kernel build(const Node& n, const Clamp& op) {
  // The kernel refuses a finite limit that the dtype cannot hold.
  const auto limit = [&](double value) {
    return Tensor::of(n.input().dtype(), {}, std::vector{value}).values<double>()[0];
  };
  return {"aten::clamp.out", {n.input(), limit(op.min), limit(op.max), out}};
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
Kernel build(const Node&, const Random& op) {
  return {op.normal ? "aten::randn.out" : "aten::rand.out", {op.shape, out}};
}

Kernel build(const Node& n, const Reduce& op) {
  const Value x = n.input();
  if (op.fn == Reduce::max || op.fn == Reduce::min)
    return {op.fn == Reduce::max ? "aten::amax.out" : "aten::amin.out", {x, shape_of(op.axes), true, out}};
  need_full_precision(x);
  need_numbers(x);
  if (op.fn != Reduce::prod)
    return {op.fn == Reduce::sum ? "aten::sum.IntList_out" : "aten::mean.out",
            {x, shape_of(op.axes), true, None(), out}};
  require(op.axes.size() == 1, "its kernel takes one axis");
  require(is_float(x.dtype()) || x.dtype() == DType::i64, "its kernel widens integers to i64");
  return {"aten::prod.int_out", {x, Size(op.axes[0]), true, None(), out}};
}

Kernel build(const Node& n, const ArgReduce& op) {
  need_numbers(n.input());
  return {op.largest ? "aten::argmax.out" : "aten::argmin.out", {n.input(), Size(op.axis), true, out}};
}

Kernel build(const Node& n, const CumSum& op) {
  need_full_precision(n.input());
  return {"aten::cumsum.out", {n.input(), Size(op.axis), None(), out}};
}

Kernel build(const Node& n, const TopK& op) {
  need_numbers(n.input());
  return {"aten::topk.values", {n.input(), op.k, Size(op.axis), op.largest, true, out, Kernel::Result{1}}};
}

Kernel build(const Node& n, const Softmax& op) {
  need_full_precision(n.input());
  require(!op.log || n.input().dtype() == DType::f32, "its optimized kernel takes f32 only");
  return {op.log ? "aten::_log_softmax.out" : "aten::_softmax.out", {n.input(), Size(op.axis), false, out}};
}

Kernel build(const Node& n, const Take& op) {
  require(n.input(1).rank() == 1, "its kernel takes a vector of positions");
  return {"aten::index_select.out", {n.input(0), Size(op.axis), n.input(1), out}};
}

KernelPlan build(const Node& n, const Put& op) {
  Kernel::Indices indices{Values(op.axis + 1)};
  indices.values.back() = n.input(1);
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

Kernel build(const Node& n, const MatMul& op) {
  const Value a = n.input(0), b = n.input(1);
  need_numbers(a);
  need_full_precision(a);
  require(!op.transpose_b && a.rank() == b.rank() && (a.rank() == 2 || (a.rank() == 3 && a.size(0) == b.size(0))),
          "its kernels take two matrices, or two equal batches of them");
  return {a.rank() == 2 ? "aten::mm.out" : "aten::bmm.out", {a, b, out}};
}

Kernel build(const Node& n, const Norm& op) {
  const Value x = n.input();
  require(op.centered, "there is no kernel for RMS norm");
  need_full_precision(x);
  const auto parameter = [&](size_t k) { return k < n.inputs().size() ? n.input(k) : Value(); };
  const Kernel::Scratch statistic{x.type().with_size(-1, 1)};
  return {"aten::native_layer_norm.out",
          {x, Shape{x.size(-1)}, parameter(1), parameter(2), op.epsilon, out, statistic, statistic}};
}

Kernel build(const Node& n, const Conv& op) {
  const Window& w = op.window;
  need_plain_2d(w);
  need_numbers(n.input());
  need_full_precision(n.input());
  Kernel::Argument filter = n.input(1);
  if (op.transposed) {
    require(n.input(1).constant() && op.groups == 1, "its transposed kernel takes a constant filter and one group");
    filter = Constant::derive(Permute{{1, 0, 2, 3}}, {*n.input(1).constant()});
  }
  return {"aten::convolution.out",
          {n.input(), filter, n.inputs().size() == 3 ? n.input(2) : Value(), shape_of(w.stride), shape_of(w.before),
           shape_of(w.dilation), op.transposed, op.transposed ? shape_of(op.extra) : Shape(2), Size(op.groups), out}};
}

Kernel build(const Node& n, const Pool& op) {
  const Window& w = op.window;
  need_plain_2d(w);
  need_numbers(n.input());
  require(2 * w.before[0] <= op.size[0] && 2 * w.before[1] <= op.size[1], "its kernel pads by at most half the window");
  const Shape size = shape_of(op.size), stride = shape_of(w.stride), padding = shape_of(w.before);
  if (!op.average)
    return {"aten::max_pool2d_with_indices.out",
            {n.input(), size, stride, padding, shape_of(w.dilation), false, out,
             Kernel::Scratch{n.output().type().with(DType::i64)}}};
  need_full_precision(n.input());
  require(w.dilation == Ints{1, 1}, "its kernel has no dilation");
  return {"aten::avg_pool2d.out", {n.input(), size, stride, padding, false, false, None(), out}};
}

Kernel build(const Node& n, const Resize& op) {
  need_numbers(n.input());
  need_full_precision(n.input());
  require(op.sizes.size() == 2 && !op.channels_last && (op.mode == Resize::nearest || op.mode == Resize::linear) &&
              n.input().dtype() != DType::f64,
          "its kernels are 2-D and channels-first, nearest or bilinear, and work in f32");
  if (op.mode == Resize::nearest) return {"aten::upsample_nearest2d.vec_out", {n.input(), op.sizes, None(), out}};
  return {"aten::upsample_bilinear2d.vec_out", {n.input(), op.sizes, op.align_corners, None(), out}};
}

template <class... Ops>
KernelPlan dispatch(const Node& node) {
  std::optional<KernelPlan> plan;
  ((node.as<Ops>() && (plan = KernelPlan{build(node, *node.as<Ops>())}, true)) || ...);
  if (!plan)
    throw Error("the runtime has no kernel for {}", node.op().info().name).help("rewrite the layer with other ops");
  return *plan;
}

}  // namespace

KernelPlan plan(const Node& node) {
  return dispatch<Unary, Binary, Where, Cast, Elu, Clamp, Permute, Expand, Concat, Slice, Pad, Iota, SizeValue, Random,
                  Reduce, ArgReduce, CumSum, TopK, Softmax, Take, Put, Gather, Scatter, Nonzero, MatMul, Norm, Conv,
                  Pool, Resize>(node);
}

const Backend& backend() {
  static const Backend instance{
      .name = "portable",
      .check =
          [](const Node& node) {
            if (!is_structural(node)) plan(node);
          },
      .lowerings = lowerings(),
  };
  return instance;
}

}  // namespace ptec::portable
