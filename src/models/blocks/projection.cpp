#include "models/blocks/blocks.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace ptec::inline models {
namespace {

// Of a module's `total` outputs, `count` from `first` on.
struct OutputRows {
  int64_t total, first, count;
};

Value project_rows(DecoderContext& decoder, const std::string& module, Value x, OutputRows rows, bool biased) {
  const auto [total, first, count] = rows;
  Graph& graph = decoder.graph;
  decoder.enter(module, "aten.linear.default");
  const Value weight = graph.add(decoder.weights.rows(module + ".weight", {total, x.size(-1).value()}, first, count));
  Value bias = biased ? graph.add(decoder.weights.rows(module + ".bias", {total}, first, count)) : Value();
  if (const std::optional<Constant> added = decoder.weights.added_bias(module, first, count))
    bias = bias ? bias + graph.add(*added) : graph.add(*added);
  return linear(x, weight, bias);
}

}  // namespace

Value stored_weight(DecoderContext& decoder, const std::string& name, const Ints& sizes) {
  return decoder.graph.add(decoder.weights.get(name, sizes));
}

Value project(DecoderContext& decoder, const std::string& module, Value x, int64_t width, bool biased) {
  return project_rows(decoder, module, x, {.total = width, .first = 0, .count = width}, biased);
}

// A fused weight is cut up now, so that no call has to cut its result.
Values project_each(DecoderContext& decoder, const std::string& parent, Value x, const std::vector<Projection>& parts,
                    const char* fused_name, bool biased) {
  Values results;
  int64_t total = 0, first = 0;
  for (const Projection& part : parts) total += part.width;
  for (const Projection& part : parts) {
    const OutputRows rows{.total = total, .first = first, .count = part.width};
    results.push_back(decoder.config.fused ? project_rows(decoder, parent + fused_name, x, rows, /*biased=*/false)
                                           : project(decoder, parent + part.name, x, part.width, biased));
    first += part.width;
  }
  return results;
}

}  // namespace ptec::inline models
