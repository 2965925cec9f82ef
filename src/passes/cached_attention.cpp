#include "passes/cached_attention.h"

#include <map>

#include "ops/attention.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/state.h"

namespace ptec::inline passes {
namespace {

constexpr int max_mask_depth = 8;

// p, if `mask` is [0, 1, 2, ...] <= p along its last axis, so that no query sees a key past its own p. Otherwise null.
Value causal_limit(Value mask) {
  if (!mask.from<Binary>() || mask.from<Binary>()->fn != Binary::le) return {};
  const Value keys = mask.producer().input(0), limit = mask.producer().input(1);
  const bool counts = keys.constant() && keys.dtype() == DType::i64 && keys.rank() > 0 &&
                      keys.type().count() == keys.size(-1) &&
                      keys.constant()->load().values<int64_t>() == range(0, keys.size(-1).value());
  return counts && (limit.rank() == 0 || limit.size(-1) == 1) ? limit : Value();
}

// The same, for a mask that may hide more.
Value any_limit(Value mask, int depth = 0) {
  if (const Value limit = causal_limit(mask); limit || depth == max_mask_depth) return limit;
  const bool both = mask.from<Binary>() && mask.from<Binary>()->fn == Binary::bitwise_and;
  for (const Value x : both || mask.from<Reshape>() || mask.from<Expand>() ? mask.producer().inputs() : Values{})
    if (const Value limit = x.rank() > 0 && x.size(-1) == mask.size(-1) ? any_limit(x, depth + 1) : Value())
      return limit;
  return {};
}

Value as_stored(Value x) { return x.from<Cast>() ? x.producer().input() : x; }

bool is_kv_cache(Value x) {
  x = as_stored(x);
  return (x.from<Put>() ? x.producer().input() : x).from<ReadState>() != nullptr;
}

Value filled_part(Value cache, const Size& length) {
  return cast(slice(as_stored(cache), -2, 0, length), cache.dtype());
}

}  // namespace

bool trim_attention(Graph& graph) {
  std::map<std::pair<int, int64_t>, Size> filled;  // By limit and capacity.
  for (Node* node : graph.nodes()) {
    const auto* op = node->as<Attention>();
    if (!op || op->causal || node->inputs().size() != 4 || !is_kv_cache(node->input(1)) || !is_kv_cache(node->input(2)))
      continue;
    Value queries = node->input(0), mask = node->input(3);
    const Value keys = node->input(1), limit = any_limit(mask);
    if (!limit || mask.size(-1) != keys.size(-2) || keys.size(-2).value() < 2) continue;
    graph.insert_before(*node);
    const int64_t capacity = keys.size(-2).value();
    const auto [entry, fresh] =
        filled.try_emplace({limit.id(), capacity}, Size::symbol(fmt::format("filled{}", filled.size()), 1, capacity));
    const Size& length = entry->second;
    // The padding serves a call with no queries.
    if (fresh) {
      const Value last = reduce(Reduce::max, concat({flatten(limit), constant(graph, Ints{0})}, 0), {0}, false);
      graph.add_node(DefineSize{length}, {minimum(last, static_cast<double>(capacity - 1)) + 1});
    }
    mask = slice(mask, -1, 0, length);
    const Shape shape = node->output().shape();
    // With GQA, the query heads that share a KV head become its rows.
    if (queries.rank() >= 3 && keys.rank() == queries.rank() && queries.size(-3).is_static() &&
        queries.size(-3) != keys.size(-3) && queries.size(-3) != 1 && node->input(2).rank() == keys.rank() &&
        node->input(2).size(-3) == keys.size(-3) && (mask.rank() < 3 || mask.size(-3) == 1) &&
        (mask.size(-2) == 1 || mask.size(-2) == queries.size(-2))) {
      const int64_t group = queries.size(-3).value() / keys.size(-3).value();
      if (mask.size(-2) != 1) mask = concat(Values(group, mask), -2);
      queries =
          reshape(queries, queries.type().with_size(-3, keys.size(-3)).with_size(-2, queries.size(-2) * group).shape);
    }
    const Value y = add_op(*op, {queries, filled_part(keys, length), filled_part(node->input(2), length), mask});
    graph.replace(*node, {reshape(y, shape)});
  }
  return !filled.empty();
}

}  // namespace ptec::inline passes
