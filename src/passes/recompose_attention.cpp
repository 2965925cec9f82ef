// Finds the parts of a decoder's attention that models write out: RoPE, and grouped-query attention (GQA).
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/rotary.h"
#include "ops/shape.h"
#include "passes/passes.h"

namespace ptec::inline passes {
namespace {

bool is_product(Value x) { return x.from<Binary>() && x.from<Binary>()->fn == Binary::mul; }

bool is_half_of(Value part, Value x, int64_t which) {
  const Slice* cut = part.from<Slice>();
  return cut && part.producer().input() == x && cut->axis == x.rank() - 1 && cut->step == 1 &&
         cut->length * 2 == x.size(-1) && cut->start == cut->length * which;
}

// Whether `y` is concat(-b, a) of x's halves.
bool is_rotate_half(Value y, Value x) {
  const Values& parts = y.producer().inputs();
  return y.from<Concat>() && y.from<Concat>()->axis == x.rank() - 1 && parts.size() == 2 && parts[0].from<Unary>() &&
         parts[0].from<Unary>()->fn == Unary::neg && is_half_of(parts[0].producer().input(), x, 1) &&
         is_half_of(parts[1], x, 0);
}

// x * cosines + concat(-b, a) * sines -> rotary(x, cosines, sines), with the operands in any order
Value rotary(const Node& node, const Binary& op) {
  if (op.fn != Binary::add || !is_float(node.output().dtype()) || !is_product(node.input(0)) ||
      !is_product(node.input(1)))
    return {};
  for (const int sine_side : {0, 1})
    for (const int cosine_side : {0, 1})
      for (const int term : {0, 1}) {
        const Node &plain = node.input(term).producer(), &rotated = node.input(1 - term).producer();
        const Value x = plain.input(cosine_side), cosines = plain.input(1 - cosine_side),
                    sines = rotated.input(1 - sine_side);
        if (is_rotate_half(rotated.input(sine_side), x) && x.size(-1).is_static() &&
            x.shape() == node.output().shape() && cosines.type() == sines.type() && cosines.rank() > 0 &&
            cosines.size(-1) == x.size(-1))
          return add_op(Rotary{}, {x, cosines, sines});
      }
  return {};
}

// x, if `y` is x [..., heads, n, d] with each head repeated in turn.
Value before_repeat_kv(Value y) {
  const Value wide = y.from<Reshape>() ? y.producer().input() : Value();
  if (!wide || !wide.from<Expand>() || y.rank() < 3 || wide.rank() != y.rank() + 1 || !y.size(-3).is_static())
    return {};
  const Value x = wide.producer().input();
  Shape merged = wide.shape();
  merged.erase(merged.end() - 3);
  merged.end()[-3] = wide.size(-4) * wide.size(-3);
  if (merged != y.shape() || x.type() != wide.type().with_size(-3, 1)) return {};
  return squeeze(x, -3);
}

// attention(q, repeat(k), repeat(v)) -> attention(q, k, v)
Value share_heads(const Node& node, const Attention& op) {
  Values in = node.inputs();
  if (in[0].rank() < 3 || in[1].rank() < 3 || in[0].size(-3) != in[1].size(-3)) return {};
  in[1] = before_repeat_kv(in[1]);
  in[2] = before_repeat_kv(in[2]);
  return in[1] && in[2] && in[1].size(-3) == in[2].size(-3) ? add_op(op, in) : Value();
}

}  // namespace

const Pass recompose_attention{
    .name = "recompose-attention",
    .after = {{"share-subexpressions", "it looks for the same value in two places"}},
    .run =
        [](Graph& graph) { return rewrite(graph, {rule(rotary), rule(share_heads)}) && (simplify.run(graph), true); },
};

}  // namespace ptec::inline passes
