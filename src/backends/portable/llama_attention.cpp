#include "backends/portable/llama_attention.h"

#include <algorithm>

#include "ops/attention.h"
#include "ops/create.h"
#include "ops/custom.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"
#include "ops/state.h"
#include "passes/cached_attention.h"

namespace ptec::portable {
namespace {

const Ints heads_inside{0, 2, 1, 3};

// The node that stores a cache, if attention is all that reads it.
Node* writer_of(Value cache) {
  const Put* put = cache.from<Put>();
  if (!put || put->axis != 2 || put->accumulate || cache.rank() != 4 || cache.uses().size() != 2) return nullptr;
  const Value before = cache.producer().input();
  for (const Use& use : cache.uses())
    if (before.from<ReadState>() && before.uses().size() == 1 && use.node->as<WriteState>() &&
        use.node->as<WriteState>()->name == before.from<ReadState>()->name)
      return use.node;
  return nullptr;
}

// The first position, if they count up from there.
Value first_of(Value positions) {
  while (positions.from<Reshape>()) positions = positions.producer().input();
  if (positions.type().count() == 1) return positions;
  if (!positions.from<Binary>() || positions.from<Binary>()->fn != Binary::add) return {};
  for (const int side : {0, 1}) {
    const Value steps = positions.producer().input(side), start = positions.producer().input(1 - side);
    const bool counts = steps.constant()
                            ? steps.constant()->load().values<int64_t>() == range(0, steps.type().count().value())
                            : steps.from<Iota>() != nullptr;
    if (counts && start.type().count() == 1) return start;
  }
  return {};
}

Value laid_anew(Value cache) {
  Graph& graph = cache.graph();
  const Node& put = cache.producer();
  const ReadState& read = *put.input().from<ReadState>();
  const Value before = graph.add(ReadState{read.name, Constant::derive(Permute{heads_inside}, {read.initial})});
  const Value after = add_op(Put{1}, {before, put.input(1), permute(put.input(2), heads_inside)});
  graph.set_input(*writer_of(cache), 0, after);
  return after;
}

}  // namespace

bool use_llama_attention(Graph& graph) {
  std::map<std::pair<int, int64_t>, Size> starts;  // By value and capacity.
  for (Node* node : graph.nodes()) {
    const auto* op = node->as<Attention>();
    if (!op || op->causal || node->inputs().size() != 4 || node->input().dtype() != DType::f32) continue;
    const Value queries = node->input(0), keys = node->input(1), values = node->input(2),
                limit = causal_limit(node->input(3));
    const Value first = limit ? first_of(limit) : Value();
    if (!first || queries.rank() != 4 || limit.type().count() != queries.size(2) ||
        node->input(3).size(-2) != queries.size(2) || keys == values || keys.type() != values.type() ||
        !writer_of(keys) || !writer_of(values) || keys.size(0) != queries.size(0) ||
        node->output().type() != queries.type() || node->input(3).size(-1) != keys.size(2))
      continue;
    graph.insert_before(*node);
    const int64_t capacity = keys.size(2).value();
    const auto [start, fresh] = starts.try_emplace(
        {first.id(), capacity}, Size::symbol(fmt::format("start{}", starts.size()), 0, capacity - 1));
    if (fresh) graph.add_node(DefineSize{start->second}, {reshape(first, {})});
    const Values in{permute(queries, heads_inside), laid_anew(keys), laid_anew(values)};
    const Custom::Inputs one;
    const Custom call{"llama::custom_sdpa.out",
                      {one, one, one, start->second, std::monostate(), 0.0, true, op->scale},
                      {in[0].type()}};
    graph.replace(*node, {permute(add_op(call, in), heads_inside)});
  }
  return !starts.empty();
}

}  // namespace ptec::portable
