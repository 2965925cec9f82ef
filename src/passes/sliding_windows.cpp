// Position p goes into slot p mod the ring's size. Attention does not care in which order its keys come, so only the
// mask has to know which position each slot holds.
#include <algorithm>
#include <map>
#include <set>

#include "ops/attention.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/state.h"
#include "ops/zeros.h"
#include "passes/causal_masks.h"
#include "passes/kv_caches.h"

namespace ptec::inline passes {
namespace {

// All that has an axis for the filled part of the caches, and is joined to one mask by values that have it too.
class WindowRegion {
 public:
  explicit WindowRegion(Node& mask_part) : graph_(mask_part.graph()), filled_(mask_part.as<Slice>()->length) {
    for (std::vector<Node*> left{&mask_part}; !left.empty();) {
      Node* node = left.back();
      left.pop_back();
      if (!members_.insert(node).second) continue;
      for (const Value x : node->inputs())
        if (spans_keys(x)) left.push_back(&x.producer());
      for (const Value y : node->outputs())
        if (spans_keys(y))
          for (const Use& use : y.uses()) left.push_back(use.node);
    }
  }

  // The caches that it reads, if it is attention with this mask and no other, and nothing else reads them.
  std::vector<CacheUpdate> caches(Value mask, const SlidingMask& sliding) const {
    std::vector<CacheUpdate> read = cache_updates(graph_);
    std::erase_if(read, [&](const CacheUpdate& cache) { return !can_be_ring(cache, sliding); });
    const auto fits = [&](const Node* node) {
      const auto* cut = node->as<Slice>();
      if (!cut) return ignores_order(*node);
      if (cut->start != 0 || cut->step != 1 || cut->length != filled_) return false;
      const auto cache = std::ranges::find(read, node->input(), &CacheUpdate::updated);
      if (cache != read.end()) return cut->axis == cache->axis();
      return node->input() == mask && cut->axis == mask.rank() - 1;
    };
    return std::ranges::all_of(members_, fits) ? read : std::vector<CacheUpdate>();
  }

  void make_rings(const std::vector<CacheUpdate>& caches, const SlidingMask& sliding, int64_t size) const {
    std::map<int, Value> made;  // By the id of what it stands in for.
    for (const CacheUpdate& cache : caches) {
      graph_.insert_before(*cache.put);
      const Value slots = binary(Binary::remainder, cache.positions(), static_cast<double>(size));
      made[cache.updated().id()] =
          cache.redirect(lazy_zeros(cache.updated().type().with_size(cache.axis(), size)), slots, cache.rows());
    }
    std::vector<Node*> nodes = graph_.nodes();
    std::erase_if(nodes, [&](Node* node) { return !members_.contains(node); });
    for (Node* node : nodes) {
      graph_.insert_before(*node);
      Values inputs = node->inputs();
      for (Value& x : inputs)
        if (made.contains(x.id())) x = made[x.id()];
      const auto* cut = node->as<Slice>();
      Value result;
      if (!cut)
        result = add_op(node->op(), inputs);
      else if (inputs[0] != node->input())
        result = slice(inputs[0], cut->axis, 0, min(filled_, size));
      else
        result = ring_mask(sliding, node->input().shape(), size);
      if (spans_keys(node->output()))
        made[node->output().id()] = result;
      else
        graph_.replace(node->output(), result);
    }
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node)
      if (!(*node)->erased()) graph_.erase_if_dead(**node);
    for (const CacheUpdate& cache : caches)
      if (!cache.read->erased()) graph_.erase(*cache.read);
  }

 private:
  bool spans_keys(Value x) const { return std::ranges::count(x.shape(), filled_) > 0; }

  bool ignores_order(const Node& node) const {
    if (graph_.is_return(node) || node.outputs().size() != 1) return false;
    if (const auto* join = node.as<Concat>()) return node.input().size(join->axis) != filled_;
    if (const auto* attention = node.as<Attention>()) return !attention->causal && node.inputs().size() == 4;
    return node.op().has(elementwise) || node.as<MatMul>() || node.as<Softmax>();
  }

  bool can_be_ring(const CacheUpdate& cache, const SlidingMask& sliding) const {
    const auto is_inside = [&](const Use& use) { return use.node == cache.write || members_.contains(use.node); };
    return cache.updated().uses().size() > 1 && std::ranges::all_of(cache.updated().uses(), is_inside) &&
           unshaped(cache.positions()) == sliding.positions && is_zeros(cache.read->as<ReadState>()->initial);
  }

  // A slot holds the last position so far that goes into it.
  Value ring_mask(const SlidingMask& sliding, Shape shape, int64_t size) const {
    const Value last = size_value(graph_, filled_ - 1);
    const Value keys =
        last - binary(Binary::remainder, last - iota(graph_, min(filled_, size)), static_cast<double>(size));
    shape.back() = 1;
    const Value queries = reshape(sliding.positions, shape);
    return less_equal(keys, queries) & less(queries - static_cast<double>(sliding.width), keys);
  }

  Graph& graph_;
  Size filled_;
  std::set<Node*> members_;
};

}  // namespace

Ints keep_only_windows(Graph& graph) {
  Ints windows;
  for (Node* node : graph.nodes()) {
    if (node->erased() || !node->as<Slice>() || node->as<Slice>()->length.is_static() ||
        node->input().dtype() != DType::boolean || !node->input().size(-1).is_static())
      continue;
    const Value mask = node->input();
    const std::optional<SlidingMask> sliding = as_sliding_mask(mask);
    if (!sliding) continue;
    const Size count = sliding->positions.type().count();
    const int64_t context = mask.size(-1).value();
    if (mask.rank() < 2 || mask.size(-2) != count || mask.type().count() != count * context ||
        count.upper() > context - sliding->width)
      continue;
    const WindowRegion region(*node);
    const std::vector<CacheUpdate> caches = region.caches(mask, *sliding);
    if (caches.empty()) continue;
    region.make_rings(caches, *sliding, sliding->width + count.upper() - 1);
    windows.insert(windows.end(), caches.size(), sliding->width);
  }
  return windows;
}

}  // namespace ptec::inline passes
