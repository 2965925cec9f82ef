#include "models/blocks/seq2seq_blocks.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"
#include "ops/state.h"

namespace ptec::inline models {

Value put_in_cache(DecoderContext& decoder, const std::string& name, Value rows, Value positions, int64_t capacity) {
  const Constant zero(Tensor::of(DType::f32, {1, 1, 1, 1}, Ints{0}));
  const Constant empty = Constant::derive(Expand{rows.type().with_size(2, capacity).shape}, {zero});
  const Value updated = add_op(Put{2}, {decoder.graph.add(ReadState{name, empty}), positions, rows});
  const StateBuffer buffer{.name = name, .kind = StateBuffer::kv_cache, .positions = capacity};
  decoder.state_updates.emplace_back(buffer, updated);
  return updated;
}

EncoderFrames encoder_frames(DecoderContext& decoder, Value encoded) {
  Graph& graph = decoder.graph;
  const Size count = encoded.size(1), fresh = Size::symbol("fresh", 1, count.upper());
  const Value starts = equal(select(decoder.positions, 0, 0), 0);
  graph.add_node(DefineSize{fresh}, {where(starts, size_value(graph, count), 1)});
  return {.count = count, .fresh = slice(encoded, 1, 0, fresh), .positions = iota(graph, fresh)};
}

Value cross_cache(DecoderContext& decoder, const std::string& name, Value projected, const EncoderFrames& frames) {
  return slice(put_in_cache(decoder, name, projected, frames.positions, frames.count.upper()), 2, 0, frames.count);
}

}  // namespace ptec::inline models
