// Each expert is a set of ordinary layers, on the rows of the tokens that chose it. So they are calibrated and
// quantized like any others, and only then does skip-idle-experts put each in a branch.
#include "ops/experts.h"

#include "models/blocks/blocks.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

// The hub has a module for each expert, and transformers 5 has two stacks of weights for them all.
Value expert_mlp(DecoderContext& decoder, const std::string& experts, int64_t index, Value x) {
  const int64_t count = decoder.config.experts.count, width = decoder.config.experts.intermediate_size,
                hidden = decoder.config.hidden_size;
  const std::string module = fmt::format("{}.{}", experts, index), gate_up = experts + ".gate_up_proj";
  DecoderWeights& weights = decoder.weights;
  if (!weights.has(gate_up)) return gated_mlp(decoder, module, x, {.intermediate_size = width});
  const auto layer = [&](const char* name, Value input, const Constant& weight) {
    decoder.enter(module + name, "aten.linear.default");
    return linear(input, decoder.graph.add(weight));
  };
  const Value gate = layer(".gate_proj", x, weights.stacked_rows(gate_up, {count, 2 * width, hidden}, index, 0, width));
  const Value up = layer(".up_proj", x, weights.stacked_rows(gate_up, {count, 2 * width, hidden}, index, width, width));
  const Value activated = activate(decoder, module, gate);
  decoder.enter(module, "aten.mul.Tensor");
  return layer(".down_proj", activated * up,
               weights.stacked_rows(experts + ".down_proj", {count, hidden, width}, index, 0, hidden));
}

}  // namespace

Routing route(DecoderContext& decoder, const std::string& module, Value x) {
  const checkpoint::Experts& experts = decoder.config.experts;
  const Value scores = project(decoder, module, flatten(x, 0, 1), experts.count, /*biased=*/false);
  decoder.enter(module, "aten.topk.default");
  const Values top = top_k(softmax(scores, 1), 1, experts.per_token, /*largest=*/true);
  return {.experts = top[1], .weights = experts.normalized ? top[0] / sum(top[0], {1}) : top[0]};
}

Value mix_experts(DecoderContext& decoder, const std::string& module, Value x, const Routing& routing) {
  Graph& graph = decoder.graph;
  const int64_t count = decoder.config.experts.count;
  decoder.enter(module, "aten.scatter.src");
  const Value tokens = flatten(x, 0, 1);
  const Value weights =
      scatter(full(graph, {DType::f32, {tokens.size(0), count}}, 0), 1, routing.experts, routing.weights);
  const Value chosen = not_equal(transpose(weights, 0, 1), 0);
  Value total = full(graph, tokens.type(), 0);
  for (int64_t k = 0; k < count; ++k) {
    const std::string expert = fmt::format("{}.{}", module, k);
    decoder.enter(expert, "aten.nonzero.default");
    const Size routed = routed_tokens(graph.node_limit(), tokens.size(0).upper());
    const Value rows = flatten(add_op(Nonzero{routed}, {select(chosen, 0, k)}));
    const Value y = expert_mlp(decoder, module, k, take(tokens, 0, rows));
    decoder.enter(expert, "aten.index_add_.default");
    // Only a put that does not accumulate is done in place.
    total = put(total, 0, rows, take(total, 0, rows) + y * slice(take(weights, 0, rows), 1, k, 1));
  }
  return reshape(total, x.shape());
}

}  // namespace ptec::inline models
