// ExecuTorch's text runner takes a program whose chunk is shorter than its context to have no end, and goes on calling.
#include <algorithm>
#include <functional>

#include "ops/control.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "passes/causal_masks.h"
#include "passes/kv_caches.h"
#include "passes/masks.h"

namespace ptec::inline passes {
namespace {

// No temperature gives such a token a chance, and f16 holds it.
constexpr double ruled_out = -30000;

bool counts_from_zero(Value x) { return unshaped(x).from<Iota>() != nullptr; }

// Whether it counts a call's tokens from the position that the graph's second input gives, or is that input.
bool is_token_positions(Value x) {
  if (x == x.graph().inputs().at(1)) return true;
  if (!x.from<Binary>() || x.from<Binary>()->fn != Binary::add) return false;
  Value first = x.producer().input(0), steps = x.producer().input(1);
  if (!counts_from_zero(steps)) std::swap(first, steps);
  if (first.type().count() != 1 || !counts_from_zero(steps)) return false;
  while (first.from<Reshape>() || (first.from<Slice>() && first.from<Slice>()->start == 0))
    first = first.producer().input();
  return is_token_positions(first);
}

// The tokens past the end all take the last position. No later call can read that one without writing it first.
void hold_at(Value positions, int64_t last) {
  Graph& graph = positions.graph();
  const std::vector<Use> earlier_uses(positions.uses().begin(), positions.uses().end());
  graph.insert_after(positions.producer());
  graph.set_origin(Origin{"the context", "stop_at_end"});
  const Value held = minimum(positions, static_cast<double>(last));
  for (const Use& use : earlier_uses) graph.set_input(*use.node, use.input, held);
}

// A branch costs the other calls nothing.
Value only_token_if(Value condition, Value logits, int64_t token) {
  const If choice{std::make_shared<Graph>(), std::make_shared<Graph>()};
  Graph& then = *choice.then;
  then.set_origin(logits.graph().origin());
  const Type type = then.add_input(logits.type()).type();
  then.set_outputs(
      {put(full(then, type, ruled_out), type.rank() - 1, constant(then, Ints{token}), scalar(then, type.dtype, 0))});
  choice.otherwise->set_outputs({choice.otherwise->add_input(type)});
  return logits.graph().add(choice, {condition, logits});
}

}  // namespace

bool stop_at_context_end(Graph& graph, int64_t context, int64_t stop_token) {
  std::vector<CacheUpdate> caches = cache_updates(graph);
  std::erase_if(caches, [&](const CacheUpdate& cache) { return cache.capacity() != context; });
  // A ring of the model's own has no end.
  const auto has_end = [](const CacheUpdate& cache) { return is_token_positions(unshaped(cache.positions())); };
  if (caches.empty() || !std::ranges::all_of(caches, has_end)) return false;
  Values counted = all_values(graph);
  std::erase_if(counted, std::not_fn(is_token_positions));
  for (const Value positions : counted) hold_at(positions, context - 1);

  const Value tokens = graph.inputs()[0], given = graph.inputs()[1], logits = graph.outputs()[0];
  graph.insert_after(logits.producer());
  graph.set_origin(Origin{"the context", "stop_at_end"});
  const Value last = given.size(0) == 1 ? reshape(given, {}) + size_value(graph, tokens.size(1) - 1)
                                        : reduce(Reduce::max, given, {0}, false);
  graph.set_outputs({only_token_if(greater_equal(last, static_cast<double>(context)), logits, stop_token)});
  return true;
}

}  // namespace ptec::inline passes
