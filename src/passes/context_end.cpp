// ExecuTorch's text runner takes a program whose chunk is shorter than its context to have no end, and goes on calling.
#include <algorithm>

#include "ops/control.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "passes/kv_caches.h"

namespace ptec::inline passes {
namespace {

// No temperature gives such a token a chance, and f16 holds it.
constexpr double ruled_out = -30000;

bool is_first_position(Value x) {
  if (x.type().count() != 1) return false;
  while (x.from<Reshape>() || (x.from<Slice>() && x.from<Slice>()->start == 0)) x = x.producer().input();
  return x == x.graph().inputs().at(1);
}

bool counts_from_zero(Value x) {
  return x.from<Iota>() ||
         (x.constant() && x.constant()->load().values<int64_t>() == range(0, x.type().count().value()));
}

// Whether it counts a call's tokens from the position that the graph's second input gives.
bool is_token_positions(Value x) {
  if (x == x.graph().inputs().at(1) || is_first_position(x)) return true;
  if (!x.from<Binary>() || x.from<Binary>()->fn != Binary::add) return false;
  const Value a = x.producer().input(0), b = x.producer().input(1);
  return (is_first_position(a) && counts_from_zero(b)) || (is_first_position(b) && counts_from_zero(a));
}

// The tokens past the end all take the last position. No later call can read that one without writing it first.
void hold_at(Value positions, int64_t last) {
  Graph& graph = positions.graph();
  const std::vector<Use> uses = positions.uses();
  graph.insert_after(positions.producer());
  graph.set_origin(Origin{"the context", "stop_at_end"});
  const Value held = minimum(positions, static_cast<double>(last));
  for (const Use& use : uses) graph.set_input(*use.node, use.input, held);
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
  Values counted;
  for (const CacheUpdate& cache : cache_updates(graph)) {
    if (cache.capacity() != context) continue;
    Value positions = cache.positions();
    while (positions.from<Reshape>()) positions = positions.producer().input();
    // A ring of the model's own has no end.
    if (!is_token_positions(positions)) return false;
    if (std::ranges::count(counted, positions) == 0) counted.push_back(positions);
  }
  if (counted.empty()) return false;
  for (const Value positions : counted) hold_at(positions, context - 1);

  const Value logits = graph.outputs()[0];
  graph.insert_after(logits.producer());
  graph.set_origin(Origin{"the context", "stop_at_end"});
  const Value last = reduce(Reduce::max, flatten(counted[0]), {0}, false);
  graph.set_outputs({only_token_if(greater_equal(last, static_cast<double>(context)), logits, stop_token)});
  return true;
}

}  // namespace ptec::inline passes
