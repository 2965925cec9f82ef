#include "passes/masks.h"

#include <algorithm>

#include "ops/attention.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace ptec::inline passes {
namespace {

bool is_binary(const Node& node, Binary::Fn fn) { return node.as<Binary>() && node.as<Binary>()->fn == fn; }

bool takes_scores(const Use& use, const std::vector<bool>& scores) {
  if (const auto* softmax = use.node->as<Softmax>()) return !softmax->log;
  return use.node->as<Attention>() ? use.input == 3 : passes_masks(*use.node) && scores[use.node->output().id()];
}

}  // namespace

Values all_values(const Graph& graph) {
  Values values = graph.inputs();
  for (const Node* node : graph.nodes()) values.insert(values.end(), node->outputs().begin(), node->outputs().end());
  return values;
}

bool passes_masks(const Node& node) {
  return is_binary(node, Binary::add) || node.as<Where>() || node.op().has(moves_data);
}

std::vector<bool> find_scores(const Graph& graph) {
  const Values values = all_values(graph);
  std::vector<bool> scores(graph.value_limit());
  for (auto x = values.rbegin(); x != values.rend(); ++x)
    scores[x->id()] = x->dtype() == DType::f32 &&
                      std::ranges::all_of(x->uses(), [&](const Use& use) { return takes_scores(use, scores); });
  return scores;
}

bool separate_masks(Graph& graph) {
  const int first_new = graph.node_limit();
  const std::vector<bool> scores = find_scores(graph);
  for (Node* node : graph.nodes())
    for (int k = 0; k < std::ssize(node->inputs()); ++k)
      if (const Value x = node->input(k); x.constant() && x.uses().size() > 1 && takes_scores({node, k}, scores)) {
        graph.insert_before(*node);
        graph.set_input(*node, k, graph.add(*x.constant()));
      }
  return graph.node_limit() > first_new;
}

bool bound_masks(Graph& graph, double lowest) {
  const std::vector<bool> scores = find_scores(graph);
  const auto too_low = [&](float x) { return x < lowest && std::isfinite(x); };
  bool changed = false;
  for (Node* node : graph.nodes())
    for (int k = 0; k < std::ssize(node->inputs()); ++k) {
      const Value x = node->input(k);
      // The product is for (1 - visible) * lowest.
      if (!x.constant() || x.dtype() != DType::f32 || node->placement() >= Placement::on_cpu ||
          !(takes_scores({node, k}, scores) || (is_binary(*node, Binary::mul) && scores[node->output().id()])))
        continue;
      std::vector<float> values = x.constant()->load().values<float>();
      if (std::ranges::none_of(values, too_low)) continue;
      std::ranges::replace_if(values, too_low, static_cast<float>(lowest));
      graph.insert_before(*node);
      graph.set_input(*node, k, constant(graph, Tensor(DType::f32, fixed(x.shape())).assign(values)));
      changed = true;
    }
  return changed;
}

}  // namespace ptec::inline passes
