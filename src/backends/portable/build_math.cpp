// The kernels for elementwise ops and reductions.
#include <algorithm>

#include "backends/portable/builders.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace ptec::portable {
namespace {

// Rounding errors pile up in a kernel that adds each element to one f32.
constexpr int64_t longest_plain_sum = 1 << 16;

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

Kernel build(const Node&, const Random& op) {
  return {op.normal ? "aten::randn.out" : "aten::rand.out", {op.shape, out}};
}

Kernel build(const Node& n, const Reduce& op) {
  const Value x = n.input();
  if (op.fn == Reduce::max || op.fn == Reduce::min)
    return {op.fn == Reduce::max ? "aten::amax.out" : "aten::amin.out", {x, shape_of(op.axes), true, out}};
  need_full_precision(x);
  need_numbers(x);
  const Size count = product(picked(x.shape(), op.axes));
  const bool vectorized = op.fn == Reduce::sum && op.axes.size() == 1;
  require(!vectorized || x.dtype() == DType::f32 || count == 0,
          "its optimized kernel sums one axis in f32, which is inexact for {}", x.dtype());
  require(vectorized || op.fn == Reduce::prod || x.dtype() != DType::f32 || count.upper() <= longest_plain_sum,
          "its kernel loses accuracy over so many elements");
  if (op.fn != Reduce::prod)
    return {op.fn == Reduce::sum ? "aten::sum.IntList_out" : "aten::mean.out",
            {x, shape_of(op.axes), true, None(), out}};
  require(op.axes.size() == 1, "its kernel takes one axis");
  require(count != 0, "its kernel crashes on an empty axis in ExecuTorch 1.0");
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

}  // namespace

std::optional<KernelPlan> plan_math(const Node& node) {
  std::optional<KernelPlan> plan;
  visit_op<Unary, Binary, Where, Cast, Elu, Clamp, Random, Reduce, ArgReduce, CumSum, TopK, Softmax>(
      node, [&](const auto& op) { plan = KernelPlan{build(node, op)}; });
  return plan;
}

}  // namespace ptec::portable
