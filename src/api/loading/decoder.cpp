#include "api/loading/decoder.h"

#include <algorithm>

#include "ops/index.h"
#include "ops/state.h"

namespace ptec {

std::optional<Decoder> as_decoder(const Method& method) {
  const Graph& graph = *method.graph;
  if (method.inputs.size() != 2 || graph.inputs().size() != 2 || graph.outputs().size() != 1) return std::nullopt;
  const Value tokens = graph.inputs()[0], positions = graph.inputs()[1], logits = graph.outputs()[0];
  if (tokens.dtype() != DType::i64 || tokens.rank() != 2 || tokens.size(0) != 1 || positions.dtype() != DType::i64 ||
      positions.rank() != 1 || !is_float(logits.dtype()) || logits.rank() < 2 || !logits.size(-1).is_static())
    return std::nullopt;
  const Size &n = tokens.size(1), rows = product(logits.shape(), 0, logits.rank() - 1);
  if ((positions.size(0) != n && positions.size(0) != 1) || (rows != n && rows != 1)) return std::nullopt;
  // A cache is state in which positions are put. Some layers may keep fewer than others.
  int64_t context = 0;
  for (const Node* node : graph.nodes())
    if (const auto* put = node->as<Put>(); put && node->input().from<ReadState>())
      context = std::max(context, node->input().size(put->axis).value());
  if (context == 0) return std::nullopt;
  return Decoder{context,  std::min(n.upper(), context), n.is_static(), positions.size(0) == 1, logits.size(-1).value(),
                 rows == n};
}

Decoder require_decoder(const std::optional<Decoder>& decoder) {
  if (decoder) return *decoder;
  throw Error("it is not a language model with a cache")
      .note("one takes tokens, i64 [1, n], and their positions, keeps its cache in buffers, and gives logits")
      .help("give a checkpoint's folder, or export the model with a static cache");
}

std::vector<ConstantMethod> runner_metadata(const Method& method) {
  const std::optional<Decoder> decoder = as_decoder(method);
  const ConstantMethod stops{"get_eos_ids", {method.stop_tokens.begin(), method.stop_tokens.end()}};
  if (!decoder || (decoder->fixed_chunk && decoder->chunk != 1)) return std::vector(!stops.values.empty(), stops);
  std::vector<ConstantMethod> methods{{"get_max_seq_len", {decoder->fixed_chunk ? decoder->context : decoder->chunk}},
                                      {"get_max_context_len", {decoder->context}},
                                      {"get_vocab_size", {decoder->vocabulary}},
                                      {"use_kv_cache", {true}},
                                      {"enable_dynamic_shape", {!decoder->fixed_chunk}}};
  if (!stops.values.empty()) methods.push_back(stops);
  return methods;
}

}  // namespace ptec
