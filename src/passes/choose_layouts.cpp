// Finds the regions of ops that work in any order of axes, and gives each the order that leaves the least to permute
// on its border. Between channels-last convolutions, that cancels every permute.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/disjoint_sets.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "passes/passes.h"

namespace ptec::inline passes {
namespace {

constexpr size_t max_candidates = 8;

bool takes_any_order(const Node& node) {
  const bool known = node.op().has(elementwise) || node.as<Concat>() || node.as<Slice>() || node.as<Pad>() ||
                     node.as<Expand>() || node.as<Reduce>();
  return known && node.output().rank() >= 2;
}

// The node on inputs that have been permuted by `order`.
Value in_order(const Node& node, const Values& inputs, const Ints& order) {
  const Ints place = inverse(order);
  if (const auto* op = node.as<Concat>()) return concat(inputs, place[op->axis]);
  if (const auto* op = node.as<Slice>()) return slice(inputs[0], place[op->axis], op->start, op->length, op->step);
  if (const auto* op = node.as<Pad>())
    return add_op(Pad{.before = picked(op->before, order), .after = picked(op->after, order), .value = op->value},
                  inputs);
  if (const auto* op = node.as<Expand>()) return expand(inputs[0], picked(op->shape, order));
  if (const auto* op = node.as<Reduce>()) return reduce(op->fn, inputs[0], picked(place, op->axes));
  return add_op(node.op(), inputs);
}

struct Region {
  std::vector<Node*> nodes;
  // The border. Each crossing is free in one order of the region, and otherwise costs a permute of the value.
  struct Crossing {
    Shape shape;
    Ints free_order;
  };
  std::vector<Crossing> border;

  double cost(const Ints& order) const {
    double total = 0;
    for (const auto& [shape, free_order] : border)
      if (!keeps_element_order(picked(shape, order), picked(inverse(order), free_order)))
        total += std::accumulate(shape.begin(), shape.end(), 1.0, [](double n, const Size& size) {
          return n * std::min<double>(size.upper(), 1 << 20);
        });
    return total;
  }

  Ints best_order() const {
    std::vector<Ints> candidates{range(0, nodes[0]->output().rank())};
    for (const Crossing& crossing : border)
      if (candidates.size() < max_candidates && std::ranges::find(candidates, crossing.free_order) == candidates.end())
        candidates.push_back(crossing.free_order);
    return std::ranges::min(candidates, {}, [&](const Ints& order) { return cost(order); });
  }
};

std::map<int, Region> find_regions(const Graph& graph) {
  DisjointSets sets(graph.node_limit());
  const auto joins = [](Value x, const Node& user) {
    return takes_any_order(user) && takes_any_order(x.producer()) && x.rank() == user.output().rank();
  };
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : nodes)
    for (const Value x : node->inputs())
      if (joins(x, *node)) sets.join(node->id(), x.producer().id());

  std::map<int, Region> regions;
  std::set<std::pair<int, int>> entered;
  for (Node* node : nodes) {
    if (!takes_any_order(*node)) continue;
    Region& region = regions[sets.find(node->id())];
    region.nodes.push_back(node);
    const Ints plain = range(0, node->output().rank());
    for (const Value x : node->inputs()) {
      if (x.constant() || joins(x, *node) || !entered.emplace(sets.find(node->id()), x.id()).second) continue;
      Shape shape = x.shape();
      shape.insert(shape.begin(), plain.size() - shape.size(), 1);
      const Permute* moved = x.rank() == plain.size() ? x.from<Permute>() : nullptr;
      region.border.push_back({shape, moved ? inverse(moved->order) : plain});
    }
    std::set<Ints> exits;
    for (const Use& use : node->output().uses())
      if (!joins(node->output(), *use.node))
        exits.insert(use.node->as<Permute>() ? use.node->as<Permute>()->order : plain);
    for (const Ints& order : exits) region.border.push_back({node->output().shape(), order});
  }
  return regions;
}

// Wraps each node of a region in permutes, of which those inside then cancel.
bool choose(Graph& graph) {
  bool changed = false;
  for (const auto& [leader, region] : find_regions(graph)) {
    const Ints order = region.best_order();
    if (std::ranges::is_sorted(order)) continue;
    changed = true;
    for (Node* node : region.nodes) {
      graph.insert_before(*node);
      Values inputs = node->inputs();
      for (Value& x : inputs)
        if (x.rank() > 0) x = permute(with_rank(x, std::ssize(order)), order);
      graph.replace(*node, {permute(in_order(*node, inputs, order), inverse(order))});
    }
  }
  if (changed) {
    simplify.run(graph);
    share_subexpressions.run(graph);
  }
  return changed;
}

}  // namespace

const Pass choose_layouts{
    .name = "choose-layouts",
    .after = {{"fold-affine", "what it folds away need not be laid out"}},
    .run = choose,
};

}  // namespace ptec::inline passes
