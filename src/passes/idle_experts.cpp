#include "passes/idle_experts.h"

#include <algorithm>
#include <map>

#include "ops/control.h"
#include "ops/experts.h"
#include "ops/index.h"
#include "ops/reduce.h"

namespace ptec::inline passes {
namespace {

// Each expert's nodes in order, from the search for its tokens to the put of its results.
std::vector<std::vector<Node*>> find_experts(const Graph& graph) {
  std::vector<std::vector<Node*>> experts;
  std::map<int, size_t> owners;  // By value.
  for (Node* node : graph.nodes()) {
    const auto owned = std::ranges::find_if(node->inputs(), [&](Value x) { return owners.contains(x.id()); });
    const bool starts = node->as<Nonzero>() && counts_routed_tokens(node->as<Nonzero>()->count);
    if (!starts && owned == node->inputs().end()) continue;
    if (starts) experts.emplace_back();
    const size_t owner = starts ? experts.size() - 1 : owners.at(owned->id());
    experts[owner].push_back(node);
    if (node->as<Put>()) continue;
    for (const Value y : node->outputs()) owners[y.id()] = owner;
  }
  return experts;
}

void branch_on_expert(Graph& graph, const std::vector<Node*>& nodes) {
  Node& put = *nodes.back();
  ensure(put.as<Put>() != nullptr, "an expert ends by putting its rows");
  const If branch{std::make_shared<Graph>(), std::make_shared<Graph>()};
  Graph& body = *branch.then;
  Values operands;
  std::map<int, Value> copies;
  const auto inside = [&](Value x) {
    Value& copy = copies[x.id()];
    if (!copy) copy = x.constant() ? body.add(*x.constant()) : body.add_input(operands.emplace_back(x).type());
    return copy;
  };
  // The total comes first, which lets it be updated in place. It may start as a constant.
  copies[put.input().id()] = body.add_input(operands.emplace_back(put.input()).type());
  for (const Node* node : nodes) {
    body.set_origin(*node);
    Values inputs = node->inputs();
    std::ranges::transform(inputs, inputs.begin(), inside);
    const Node& copy = body.add_node(node->op(), inputs);
    for (size_t k = 0; k < copy.outputs().size(); ++k) copies[node->output(k).id()] = copy.output(k);
  }
  body.set_outputs({inside(put.output())});
  for (const Value x : operands) branch.otherwise->add_input(x.type());
  branch.otherwise->set_outputs({branch.otherwise->inputs()[0]});

  graph.insert_before(put);
  graph.set_origin(*nodes.front());
  operands.insert(operands.begin(), reduce(Reduce::max, nodes.front()->input(), {0}, /*keep=*/false));
  graph.replace(put.output(), graph.add(branch, operands));
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) graph.erase(**node);
}

}  // namespace

bool skip_idle_experts(Graph& graph) {
  std::vector<std::vector<Node*>> experts = find_experts(graph);
  // One that gives the graph's result is a branch's body already.
  std::erase_if(experts, [&](const std::vector<Node*>& nodes) { return nodes.back()->outputs() == graph.outputs(); });
  for (const std::vector<Node*>& nodes : experts) branch_on_expert(graph, nodes);
  if (experts.empty()) return false;
  for (Node* node : graph.nodes())
    if (node->as<Constant>()) graph.erase_if_dead(*node);
  return true;
}

}  // namespace ptec::inline passes
