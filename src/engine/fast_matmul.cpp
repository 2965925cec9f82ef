// Matrix products of two activations, and attention. They read their operands through permutes and slices, and write
// their result through the permute that follows.
#include "engine/matrix_batch.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec::inline engine {
namespace {

void multiply(const Call& call, const MatrixBatch& a, const MatrixBatch& b, bool transposed, const MatrixBatch& out) {
  PackedBatch right(call, b, transposed);
  right.pack(call.workers.shared.take(right.total_size));
  each_block(call, out, right.k, [&](int64_t index, int64_t first, int64_t rows, Workspace&) {
    right.multiply(a.matrix(call, out, index) + first * a.stride(call), a.stride(call), rows, out, index, right.k,
                   right.n, out.matrix(call, out, index) + first * out.stride(call), out.stride(call));
  });
}

}  // namespace

FastStep fast_matmul(const Node& last, Planner& planner) {
  const auto* permute = last.as<Permute>();
  if (permute &&
      (!has_one_use(last.input()) || permute->order.empty() || permute->order.back() != last.input().rank() - 1))
    return {};
  // A later step may read the product itself, through a view of the permute.
  if (permute && planner.needed.contains(last.input().id())) return {};
  const Node& node = permute ? last.input().producer() : last;
  const auto* attention = node.as<Attention>();
  if (attention ? !(attention->scale > 0) || node.input(1).size(-2) != node.input(2).size(-2) : !node.as<MatMul>())
    return {};
  if (!is_f32(node.input())) return {};
  planner.main = &node;
  MatrixBatch out{last.output().id(), View::of(last.output())};
  if (permute) {
    out.view.sizes = node.output().shape();
    out.view.strides = picked(out.view.strides, inverse(permute->order));
  }
  out.view = out.view.shared(planner);
  if (attention) return attention_step(node, out, planner);
  const MatrixBatch a = MatrixBatch::of(node.input(0), false, planner),
                    b = MatrixBatch::right_side(node.input(1), planner);
  return [=, transposed = node.as<MatMul>()->transpose_b](const Call& call) { multiply(call, a, b, transposed, out); };
}

}  // namespace ptec::inline engine
