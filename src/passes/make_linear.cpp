#include "ops/matmul.h"
#include "ops/shape.h"
#include "passes/passes.h"

namespace ptec::inline passes {
namespace {

bool is_constant_matrix(Value x) { return x.constant() && product(x.shape(), 0, x.rank() - 2) == 1; }

// A constant side can be packed once, at load, if it is a linear layer's weight.
Value with_weight(const Node& node, const MatMul& op) {
  const Value a = node.input(0), b = node.input(1);
  const Value b_rows = op.transpose_b ? b : transpose(b, -1, -2);
  if (is_constant_matrix(b)) return reshape(linear(a, flatten(b_rows, 0, -2)), node.output().shape());
  if (is_constant_matrix(a))
    return reshape(transpose(linear(b_rows, flatten(a, 0, -2)), -1, -2), node.output().shape());
  return {};
}

// If the permute before it moves the innermost axis to the second-last place, transposing b leaves that axis alone.
Value absorb_transpose(const Node& node, const MatMul& op) {
  const Value b = node.input(1);
  const Permute* moved = b.from<Permute>();
  if (!moved || moved->order.end()[-2] != b.rank() - 1) return {};
  Ints order = moved->order;
  std::swap(order.end()[-1], order.end()[-2]);
  return add_op(MatMul{!op.transpose_b}, {node.input(0), permute(b.producer().input(), order)});
}

}  // namespace

const Pass make_linear{
    .name = "make-linear",
    .after = {{"simplify", "it folds the transposes of weights"}},
    .run = [](Graph& graph) { return rewrite_and_simplify(graph, {rule(with_weight), rule(absorb_transpose)}); },
};

}  // namespace ptec::inline passes
