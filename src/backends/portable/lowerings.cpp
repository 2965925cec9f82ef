// Brings ops into the narrow forms that the portable kernels take.
#include "passes/lowerings.h"

#include "backends/portable/portable.h"
#include "ops/conv.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::portable {
namespace {

Value flat_positions(const Node& node, const Take& op) {
  if (node.input(1).rank() == 1) return {};
  return reshape(take(node.input(0), op.axis, flatten(node.input(1))), node.output().shape());
}

Value plain_batches(const Node& node, const MatMul& op) {
  const Value a = node.input(0), b = op.transpose_b ? transpose(node.input(1), -1, -2) : node.input(1);
  const Shape& shape = node.output().shape();
  if (a.size(-1) == 0) return full(node.graph(), node.output().type(), 0);
  if (!op.transpose_b && a.rank() == b.rank() && (a.rank() == 2 || (a.rank() == 3 && a.size(0) == b.size(0))))
    return {};
  if (product(b.shape(), 0, b.rank() - 2) == 1) return reshape(matmul(flatten(a, 0, -2), flatten(b, 0, -2)), shape);
  if (product(a.shape(), 0, a.rank() - 2) == 1) {
    const Value turned = matmul(flatten(transpose(b, -1, -2), 0, -2), transpose(flatten(a, 0, -2), 0, 1));
    return reshape(transpose(unflatten(turned, 0, {product(b.shape(), 0, b.rank() - 2), b.size(-1)}), 1, 2), shape);
  }
  const auto batched = [&](Value x) {
    Shape whole = shape;
    std::copy(x.shape().end() - 2, x.shape().end(), whole.end() - 2);
    return flatten(expand(x, whole), 0, -3);
  };
  return reshape(matmul(batched(a), batched(b)), shape);
}

Value empty_product(const Node& node, const Reduce& op) {
  if (op.fn != Reduce::prod || product(picked(node.input().shape(), op.axes)) != 0) return {};
  return full(node.graph(), node.output().type(), 1);
}

Value even_padding(const Node& node, const Conv& op) {
  if (op.transposed || op.window.before == op.window.after) return {};
  // By concatenation, as simplifying would move a pad back inside.
  Values inputs = node.inputs();
  const Value padded = op.window.pad(inputs[0], 0);
  inputs[0] = padded.from<Pad>()->decompose({inputs[0]});
  return add_op(Conv{op.window.unpadded(), op.groups}, inputs);
}

// One axis at a time, by kernels that keep NaNs.
Value largest_of_taps(const Node& node, const Pool& op) {
  if (op.average || !is_float(node.input().dtype())) return {};
  Graph& graph = node.graph();
  const Window& w = op.window;
  Value x = w.pad(node.input(), -INFINITY);
  for (int64_t k = 0; k < w.rank(); ++k) {
    const int64_t axis = w.spatial_axis(k);
    if (op.size[k] == 1 && w.stride[k] == 1) continue;
    const Value starts = iota(graph, node.output().size(axis)) * size_value(graph, w.stride[k]);
    const Value taps = unsqueeze(starts, 1) + iota(graph, op.size[k]) * size_value(graph, w.dilation[k]);
    x = reduce(Reduce::max, take(x, axis, taps), {axis + 1}, false);
  }
  return x;
}

Value centered_first(const Node& node, const Norm& op) {
  Values inputs = node.inputs();
  if (!op.centered || inputs[0].dtype() != DType::f32 || inputs[0].size(-1) == 1 || inputs[0].type().count() == 0)
    return {};
  inputs[0] = inputs[0] - mean(inputs[0], {-1});
  return add_op(op, inputs);
}

Values wider(Node& node) {
  const DType dtype = node.inputs().empty() ? DType::f32 : node.input().dtype();
  if (node.op().has(moves_data) || node.as<Dequantize>() || dtype == DType::f32 || dtype == DType::f64 ||
      dtype == DType::i64)
    return {};
  return in_dtype(node, dtype, is_half(dtype) ? DType::f32 : DType::i64);
}

}  // namespace

std::vector<Rule> lowerings() {
  return {rule(flat_positions),
          rule(plain_batches),
          rule(empty_product),
          rule(largest_of_taps),
          [](Node& node) { return in_layout(node, false); },
          rule(even_padding),
          rule(centered_first),
          wider};
}

}  // namespace ptec::portable
