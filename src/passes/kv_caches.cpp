#include "passes/kv_caches.h"

#include <algorithm>

#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"
#include "ops/state.h"
#include "ops/zeros.h"

namespace ptec::inline passes {
namespace {

constexpr double largest_half = 65504;

bool serves_only_attention(const CacheUpdate& cache) {
  return std::ranges::all_of(cache.updated().uses(), [&](const Use& use) {
    return use.node == cache.write || use.node->as<Slice>() || use.node->as<Attention>();
  });
}

void halve(const CacheUpdate& cache) {
  Graph& graph = cache.put->graph();
  const Constant& initial = cache.read->as<ReadState>()->initial;
  graph.insert_before(*cache.put);
  const Value halves = cache.redirect(
      is_zeros(initial)
          ? lazy_zeros(initial.type().with(DType::f16))
          : Constant::derive(Cast{DType::f16}, {Constant::derive(Clamp{-largest_half, largest_half}, {initial})}),
      cache.positions(), cast(clamp(cache.rows(), -largest_half, largest_half), DType::f16));
  for (const Use& use : std::vector(cache.updated().uses())) {
    graph.insert_before(*use.node);
    // Only the part that is read is widened.
    if (const auto* part = use.node->as<Slice>())
      graph.replace(*use.node, {cast(add_op(*part, {halves}), DType::f32)});
    else
      graph.set_input(*use.node, use.input, cast(halves, DType::f32));
  }
  if (!cache.put->erased()) graph.erase_if_dead(*cache.put);
  if (!cache.read->erased()) graph.erase(*cache.read);
}

}  // namespace

int64_t CacheUpdate::axis() const { return put->as<Put>()->axis; }

Value CacheUpdate::redirect(const Constant& initial, Value positions, Value rows) const {
  Graph& graph = put->graph();
  graph.insert_before(*put);
  const Value buffer = graph.add(ReadState{read->as<ReadState>()->name, initial});
  const Value result = add_op(put->op(), {buffer, positions, rows});
  graph.set_input(*write, 0, result);
  return result;
}

std::vector<CacheUpdate> cache_updates(const Graph& graph) {
  std::vector<CacheUpdate> found;
  for (Node* node : graph.nodes()) {
    const auto* put = node->as<WriteState>() ? node->input().from<Put>() : nullptr;
    if (!put || put->accumulate) continue;
    const Value buffer = node->input().producer().input();
    const auto* read = buffer.from<ReadState>();
    if (read && read->name == node->as<WriteState>()->name && buffer.uses().size() == 1 && buffer.type().count() != 0)
      found.push_back({&buffer.producer(), &node->input().producer(), node});
  }
  return found;
}

bool halve_kv_caches(Graph& graph) {
  std::vector<CacheUpdate> caches = cache_updates(graph);
  std::erase_if(caches, [](const CacheUpdate& cache) {
    return cache.updated().dtype() != DType::f32 || !serves_only_attention(cache);
  });
  std::ranges::for_each(caches, halve);
  return !caches.empty();
}

}  // namespace ptec::inline passes
