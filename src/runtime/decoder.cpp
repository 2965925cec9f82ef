#include "runtime/decoder.h"

#include <algorithm>

namespace ptec::inline runtime {
namespace {

Value with_role(Port::Role role, const std::vector<Port>& ports, const Values& values) {
  const std::vector<const Port*> tensors = tensor_ports(ports);
  const auto found = std::ranges::find(tensors, role, &Port::role);
  return found == tensors.end() ? Value() : values.at(found - tensors.begin());
}

}  // namespace

std::optional<Decoder> decoder_of(const Method& method) {
  const Graph& graph = *method.graph;
  const Value tokens = with_role(Port::tokens, method.inputs, graph.inputs()),
              positions = with_role(Port::positions, method.inputs, graph.inputs()),
              logits = with_role(Port::logits, method.outputs, graph.outputs());
  if (!tokens || !positions || !logits) return std::nullopt;
  // Some layers may keep fewer positions than others.
  int64_t context = 0;
  for (const StateBuffer& buffer : method.state) context = std::max(context, buffer.positions);
  const Size& count = tokens.size(1);
  return Decoder{.context = context,
                 .chunk = std::min(count.upper(), context),
                 .fixed_chunk = count.is_static(),
                 .start_only = positions.size(0) == 1,
                 .vocabulary = logits.size(-1).value(),
                 .all_logits = product(logits.shape(), 0, logits.rank() - 1) == count};
}

Decoder require_decoder(const std::optional<Decoder>& decoder) {
  if (decoder) return *decoder;
  throw Error("it is not a language model with a cache")
      .note("one takes tokens, i64 [1, n], and their positions, keeps its cache in buffers, and gives logits")
      .help(
          "give a checkpoint's folder, or export the model with a static cache; compile again a program for the NPU "
          "that has the methods prefill and decode");
}

}  // namespace ptec::inline runtime
