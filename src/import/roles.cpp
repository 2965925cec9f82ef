#include "import/roles.h"

#include <algorithm>

#include "ops/index.h"
#include "ops/shape.h"
#include "ops/state.h"

namespace ptec::inline importing {
namespace {

// The length of the axis along which rows are put in the buffer, or 0. A program reads its buffers through views.
int64_t positions_put_in(Value buffer) {
  int64_t positions = 0;
  for (const Use& use : buffer.uses()) {
    const auto* put = use.node->as<Put>();
    if (put && use.input == 0) positions = std::max(positions, buffer.size(put->axis).upper());
    if (use.node->as<Reshape>() || use.node->as<Permute>())
      positions = std::max(positions, positions_put_in(use.node->output()));
  }
  return positions;
}

bool has_decoder_signature(const Method& method) {
  const Graph& graph = *method.graph;
  if (method.inputs.size() != 2 || graph.inputs().size() != 2 || graph.outputs().size() != 1) return false;
  const Value tokens = graph.inputs()[0], positions = graph.inputs()[1], logits = graph.outputs()[0];
  if (tokens.dtype() != DType::i64 || tokens.rank() != 2 || tokens.size(0) != 1) return false;
  if (positions.dtype() != DType::i64 || positions.rank() != 1) return false;
  if (!is_float(logits.dtype()) || logits.rank() < 2 || !logits.size(-1).is_static()) return false;
  const Size &count = tokens.size(1), rows = product(logits.shape(), 0, logits.rank() - 1);
  return (positions.size(0) == count || positions.size(0) == 1) && (rows == count || rows == 1);
}

}  // namespace

void classify_state(Method& method) {
  method.state.clear();
  for (const Node* node : method.graph->nodes())
    if (const auto* read = node->as<ReadState>()) {
      const int64_t positions = positions_put_in(node->output());
      method.state.push_back({read->name, positions > 0 ? StateBuffer::kv_cache : StateBuffer::other, positions});
    }
}

void infer_roles(Method& method) {
  classify_state(method);
  if (!has_decoder_signature(method) ||
      std::ranges::count(method.state, StateBuffer::kv_cache, &StateBuffer::kind) == 0)
    return;
  method.inputs[0].role = Port::tokens;
  method.inputs[1].role = Port::positions;
  std::ranges::find_if(method.outputs, [](const Port& port) { return !port.literal; })->role = Port::logits;
}

}  // namespace ptec::inline importing
