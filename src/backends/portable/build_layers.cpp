// The kernels for matrix products, norms, convolution, pooling and resizing.
#include <algorithm>

#include "backends/portable/builders.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace ptec::portable {
namespace {

void need_plain_2d(const Window& w) {
  require(w.rank() == 2 && !w.channels_last && w.before == w.after,
          "its kernel is 2-D, channels-first and evenly padded");
}

Kernel build(const Node& n, const MatMul& op) {
  const Value a = n.input(0), b = n.input(1);
  need_numbers(a);
  need_full_precision(a);
  require(a.size(-1) != 0, "its kernels write nothing for an empty sum");
  require(!op.transpose_b && a.rank() == b.rank() && (a.rank() == 2 || (a.rank() == 3 && a.size(0) == b.size(0))),
          "its kernels take two matrices, or two equal batches of them");
  return {a.rank() == 2 ? "aten::mm.out" : "aten::bmm.out", {a, b, out}};
}

bool is_centered(Value x) {
  if (!x.from<Binary>() || x.from<Binary>()->fn != Binary::sub) return false;
  const Value whole = x.producer().input(0), average = x.producer().input(1);
  const auto* op = average.from<Reduce>();
  return op && op->fn == Reduce::mean && op->axes == Ints{x.rank() - 1} && average.producer().input() == whole;
}

Kernel build(const Node& n, const Norm& op) {
  const Value x = n.input();
  require(op.centered, "there is no kernel for RMS norm");
  require(x.dtype() == DType::f32, "its kernel works in f32");
  // It takes the variance as a difference of squares, which cancels to noise unless the mean is small.
  require(is_centered(x), "its kernel is inexact on rows that are not centered");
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
  require(op.average || !is_float(n.input().dtype()), "its kernel skips NaNs");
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

}  // namespace

std::optional<KernelPlan> plan_layers(const Node& node) {
  std::optional<KernelPlan> plan;
  visit_op<MatMul, Norm, Conv, Pool, Resize>(node, [&](const auto& op) { plan = KernelPlan{build(node, op)}; });
  return plan;
}

}  // namespace ptec::portable
