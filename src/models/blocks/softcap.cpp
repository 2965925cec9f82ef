// No backend's attention has a softcap, so it is written out, in the form that trim-attention gives the others.
#include "models/blocks/blocks.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

const Size& filled_positions(DecoderContext& decoder) {
  if (decoder.filled) return *decoder.filled;
  const Size& filled = decoder.filled.emplace(Size::symbol("seen", 1, decoder.context));
  const Value last = select(decoder.positions, 0, decoder.positions.size(0) - 1);
  decoder.graph.add_node(DefineSize{filled}, {clamp(last + 1, 1, static_cast<double>(decoder.context))});
  return filled;
}

}  // namespace

Value softcapped_attention(DecoderContext& decoder, Value queries, const AttentionInputs& inputs) {
  const Size& filled = filled_positions(decoder);
  const Value keys = slice(inputs.keys, 2, 0, filled), values = slice(inputs.values, 2, 0, filled);
  // The query heads that share a KV head become its rows.
  const int64_t group = queries.size(1).value() / keys.size(1).value();
  const Value rows = reshape(queries, {1, keys.size(1), queries.size(2) * group, queries.size(3)});
  const Value mask = concat(Values(group, slice(inputs.mask, 3, 0, filled)), 2);
  const double cap = decoder.config.attention_softcap;
  const Value scores = tanh(add_op(MatMul{true}, {rows * (decoder.config.attention_scale / cap), keys})) * cap;
  // Dividing by zero makes -inf without a select, which delegates lack.
  const Value hidden = 1 - 1 / cast(mask, DType::f32);
  return reshape(matmul(softmax(scores + hidden, -1), values), queries.shape());
}

}  // namespace ptec::inline models
