#include "passes/split_attention.h"

#include <algorithm>

#include "ops/attention.h"
#include "ops/shape.h"

namespace ptec::inline passes {
namespace {

// Scores of up to the first size are left whole. Pieces of the second stay in a CPU's cache, and have rows enough that
// packing the keys again for each is nothing beside the product.
constexpr int64_t most_whole_bytes = 16 << 20, least_piece_bytes = 3 << 20, fewest_queries = 128;
// The graph must not grow with the tensors.
constexpr int64_t most_pieces = 64;

// Scores are f32, whatever the operands are.
int64_t score_bytes(const Values& in, const Type& result) {
  return result.count().value() / result.size(-1).value() * in[1].size(-2).value() * byte_size(DType::f32);
}

// An operand that is broadcast along the axis is left as it is.
Value part_of(Value x, int64_t axis, int64_t first, int64_t count) {
  return x.rank() < -axis || x.size(axis) == 1 ? x : slice(x, axis, first, count);
}

Value by_queries(const Attention& op, const Values& in, int64_t piece_bytes) {
  const int64_t queries = in[0].size(-2).value(), bytes = score_bytes(in, op.infer(types_of(in)));
  const int64_t pieces = std::min(ceil_div(bytes, piece_bytes), queries / fewest_queries);
  // A causal mask counts from the first query.
  if (pieces < 2 || op.causal) return add_op(op, in);
  Values results;
  for (int64_t k = 0; k < pieces; ++k) {
    const int64_t first = queries * k / pieces, count = queries * (k + 1) / pieces - first;
    Values part = in;
    part[0] = slice(in[0], -2, first, count);
    if (part.size() == 4) part[3] = part_of(in[3], -2, first, count);
    results.push_back(add_op(op, part));
  }
  return concat(results, -2);
}

Value by_heads(const Attention& op, const Values& in, int64_t bytes) {
  const int64_t piece_bytes = std::max(least_piece_bytes, bytes / most_pieces);
  const bool has_heads = std::ranges::all_of(std::span(in).first(3), [](Value x) { return x.rank() >= 3; });
  const int64_t heads = has_heads ? in[1].size(-3).value() : 1;
  if (heads == 1 || in[2].size(-3) != heads || in[0].size(-3) == 1) return by_queries(op, in, piece_bytes);
  const int64_t group = in[0].size(-3).value() / heads, step = std::max<int64_t>(piece_bytes * heads / bytes, 1);
  Values results;
  for (int64_t first = 0; first < heads; first += step) {
    const int64_t count = std::min(step, heads - first);
    Values part = in;
    for (size_t k = 0; k < in.size(); ++k) {
      const int64_t each = k == 1 || k == 2 ? 1 : group;
      part[k] = part_of(in[k], -3, first * each, count * each);
    }
    results.push_back(by_queries(op, part, piece_bytes));
  }
  return concat(results, -3);
}

}  // namespace

bool split_attention(Graph& graph) {
  bool changed = false;
  for (Node* node : graph.nodes()) {
    const auto* op = node->as<Attention>();
    const auto is_plain = [](Value x) { return x.type().is_static() && x.type().count() != 0; };
    if (!op || !std::ranges::all_of(node->inputs(), is_plain)) continue;
    const int64_t bytes = score_bytes(node->inputs(), node->output().type());
    if (bytes <= most_whole_bytes) continue;
    graph.insert_before(*node);
    graph.replace(*node, {by_heads(*op, node->inputs(), bytes)});
    changed = true;
  }
  return changed;
}

}  // namespace ptec::inline passes
