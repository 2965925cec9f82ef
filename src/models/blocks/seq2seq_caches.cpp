#include "models/blocks/seq2seq_blocks.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec::inline models {

EncoderFrames encoder_frames(DecoderContext& decoder, Value encoded) {
  Graph& graph = decoder.graph;
  const Size& count = encoded.size(1);
  const Size fresh = Size::symbol("fresh", 1, count.upper());
  const Value starts = equal(select(decoder.positions, 0, 0), 0);
  graph.add_node(DefineSize{fresh}, {where(starts, size_value(graph, count), 1)});
  return {.count = count, .fresh = slice(encoded, 1, 0, fresh), .positions = iota(graph, fresh)};
}

Value cross_cache(DecoderContext& decoder, const std::string& name, Value projected, const EncoderFrames& frames) {
  return slice(put_in_cache(decoder, name, projected, frames.positions, frames.count.upper()), 2, 0, frames.count);
}

}  // namespace ptec::inline models
