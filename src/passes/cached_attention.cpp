#include "passes/cached_attention.h"

#include <map>

#include "ops/attention.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/state.h"
#include "passes/causal_masks.h"

namespace ptec::inline passes {
namespace {

constexpr int max_mask_depth = 8;

// As causal_limit(), for a mask that may hide more.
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

// Whether each query sees the key that this call has put in the cache for it, if no other.
bool shows_own_keys(Value mask, Value keys) {
  if (!as_stored(keys).from<Put>()) return false;
  const Value positions = unshaped(as_stored(keys).producer().input(1));
  if (const Value limit = causal_limit(unshaped(mask))) return unshaped(limit) == positions;
  const std::optional<SlidingMask> sliding = as_sliding_mask(mask);
  return sliding && sliding->positions == positions;
}

Value mask_up_to(Value mask, const Size& length) {
  const Value limit = causal_limit(mask);
  if (!limit) return slice(mask, -1, 0, length);
  return with_rank(less_equal(iota(mask.graph(), length), limit), mask.rank());
}

// With GQA, how many query heads can become the rows of the KV head that they share. Otherwise 1.
int64_t heads_as_rows(const Node& attention) {
  const Value queries = attention.input(0), keys = attention.input(1), values = attention.input(2),
              mask = attention.input(3);
  const bool can = queries.rank() >= 3 && keys.rank() == queries.rank() && queries.size(-3).is_static() &&
                   queries.size(-3) != 1 && values.rank() == keys.rank() && values.size(-3) == keys.size(-3) &&
                   (mask.rank() < 3 || mask.size(-3) == 1) && (mask.size(-2) == 1 || mask.size(-2) == queries.size(-2));
  return can ? queries.size(-3).value() / keys.size(-3).value() : 1;
}

Value over_filled_part(const Node& attention, const Size& length) {
  const Attention& op = *attention.as<Attention>();
  Value queries = attention.input(0);
  const Value keys = attention.input(1), values = attention.input(2), mask = mask_up_to(attention.input(3), length);
  const int64_t group = heads_as_rows(attention);
  if (group > 1)
    queries =
        reshape(queries, queries.type().with_size(-3, keys.size(-3)).with_size(-2, queries.size(-2) * group).shape);
  const auto for_each_head = [&](Value x) { return x.size(-2) == 1 ? x : concat(Values(group, x), -2); };
  const bool heads_match = queries.rank() >= 3 && keys.rank() >= 3 && queries.size(-3) == keys.size(-3);
  if (queries.dtype() != DType::f32 || !heads_match || !shows_own_keys(attention.input(3), keys))
    return add_op(op, {queries, filled_part(keys, length), filled_part(values, length), for_each_head(mask)});
  // The op itself would look for queries that see no key, with a sum that only a slow kernel can do.
  // Dividing by zero makes -inf without a select, which delegates lack.
  const Value hidden = for_each_head(1 - 1 / cast(mask, DType::f32));
  const Value scaled = queries * op.scale;
  const Value weights = softmax(add_op(MatMul{true}, {scaled, filled_part(keys, length)}) + hidden, -1);
  return matmul(weights, filled_part(values, length));
}

}  // namespace

bool trim_attention(Graph& graph) {
  std::map<std::pair<int, int64_t>, Size> filled;  // By limit and capacity.
  for (Node* node : graph.nodes()) {
    const auto* op = node->as<Attention>();
    if (!op || op->causal || node->inputs().size() != 4 || !is_kv_cache(node->input(1)) || !is_kv_cache(node->input(2)))
      continue;
    const Value keys = node->input(1), mask = node->input(3), limit = any_limit(mask);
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
    graph.replace(*node, {reshape(over_filled_part(*node, length), node->output().shape())});
  }
  return !filled.empty();
}

}  // namespace ptec::inline passes
