// What a decoder keeps from one call to the next.
#include "ops/state.h"

#include "models/blocks/blocks.h"
#include "ops/control.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"
#include "ops/zeros.h"

namespace ptec::inline models {
namespace {

Value read_state(DecoderContext& decoder, const std::string& name, const Ints& sizes) {
  const Constant zeros = lazy_zeros({DType::f32, shape_of(sizes)});
  return decoder.graph.add(ReadState{name, decoder.empty_states.try_emplace(sizes, zeros).first->second});
}

}  // namespace

Value put_in_cache(DecoderContext& decoder, const std::string& name, Value rows, Value positions, int64_t capacity) {
  const Value cache = read_state(decoder, name, fixed(rows.type().with_size(2, capacity).shape));
  const Value updated = add_op(Put{2}, {cache, positions, rows});
  decoder.state_updates.emplace_back(StateBuffer{.name = name, .kind = StateBuffer::kv_cache, .positions = capacity},
                                     updated);
  return updated;
}

Value update_kv_cache(DecoderContext& decoder, const std::string& name, Value fresh) {
  return put_in_cache(decoder, name, fresh, decoder.positions, decoder.context);
}

// A branch costs the other calls nothing, and unlike a factor of 0 it also clears a NaN that an earlier text left.
Value read_recurrent_state(DecoderContext& decoder, const std::string& name, const Ints& sizes) {
  Graph& graph = decoder.graph;
  const Origin layer = graph.origin();
  // Ahead of the layers, it parts no delegate call.
  graph.insert_after(decoder.positions.producer());
  graph.set_origin(layer);
  const Value state = read_state(decoder, name, sizes);
  const If clear{std::make_shared<Graph>(), std::make_shared<Graph>()};
  clear.then->set_origin(layer);
  clear.then->set_outputs({full(*clear.then, clear.then->add_input(state.type()).type(), 0)});
  clear.otherwise->set_outputs({clear.otherwise->add_input(state.type())});
  const Value cleared = graph.add(clear, {equal(select(decoder.positions, 0, 0), 0), state});
  graph.insert_at_end();
  return cleared;
}

void write_recurrent_state(DecoderContext& decoder, const std::string& name, Value x) {
  decoder.state_updates.emplace_back(StateBuffer{.name = name}, x);
}

}  // namespace ptec::inline models
