// Each node gets the earliest stage that its inputs allow: an odd one if the backend takes it, else an even one. Each
// odd stage is then one partition, unless that has too many arguments or weights, and no path can leave it and come
// back.
#include "backends/partition.h"

#include <algorithm>

#include "ops/check.h"
#include "ops/control.h"
#include "ops/index.h"
#include "ops/state.h"

namespace ptec::inline backends {
namespace {

// A delegate call costs about as much as moving this many elements with a kernel.
constexpr double least_worthwhile_move = 32;

std::vector<std::vector<Node*>> assign_stages(const Graph& graph, const Backend& backend) {
  std::vector<Node*> nodes = graph.nodes();
  std::erase_if(nodes, [](const Node* node) { return node->as<Constant>(); });
  std::vector<int> stage(graph.node_limit());
  int earliest = 0, latest = 0, last_check = 0;
  for (const Node* node : nodes) {
    // A check would split a partition if it were a barrier. Only a cache's update, which is in place, waits for it.
    const bool is_barrier = node->op().has(ordered) && !is_check(*node);
    int at = is_barrier ? latest : earliest;
    if (node->as<Put>() && node->input().from<ReadState>()) at = std::max(at, last_check);
    for (const Value input : node->inputs()) at = std::max(at, stage[input.producer().id()]);
    // An alias is free outside, so it does not lead a partition.
    const bool taken = backend.takes(*node) && (at % 2 == 1 || !is_alias(*node));
    if (const bool in_partition = at % 2 == 1; in_partition != taken) ++at;
    stage[node->id()] = at;
    latest = std::max(latest, at);
    if (is_barrier) earliest = at;
    if (is_check(*node)) last_check = std::max(last_check, at);
  }
  // Nor does it end one.
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    int& at = stage[(*node)->id()];
    const auto is_later = [&](const Use& use) { return graph.is_return(*use.node) || stage[use.node->id()] > at; };
    if (at % 2 == 1 && is_alias(**node) && std::ranges::all_of((*node)->output().uses(), is_later)) ++at;
  }
  std::vector<std::vector<Node*>> stages(latest + 2);
  for (Node* node : nodes) stages[stage[node->id()]].push_back(node);
  return stages;
}

// Cuts a stage into runs that each fit one call.
std::vector<std::vector<Node*>> cut_into_calls(const std::vector<Node*>& stage, const Backend& backend) {
  std::vector<std::vector<Node*>> calls;
  std::unordered_map<int, size_t> arguments;  // Of the last call. A result is one until all its uses are inside.
  size_t constants = 0;
  uint64_t weights = 0;
  const auto fits = [&](const Node& node) {
    const uint64_t own_weights = backend.weight_bytes(node);
    weights += own_weights;
    if (backend.constant_arguments) constants += backend.constant_arguments(node);
    for (const Value x : node.inputs())
      if (!x.constant() && --arguments.try_emplace(x.id(), SIZE_MAX).first->second == 0) arguments.erase(x.id());
    for (const Value y : node.outputs())
      if (!y.uses().empty()) arguments[y.id()] = y.uses().size();
    return arguments.size() + constants <= most_delegate_arguments &&
           (own_weights == 0 || weights <= backend.most_weight_bytes);
  };
  for (Node* node : stage) {
    if (calls.empty() || !fits(*node)) {
      calls.emplace_back();
      arguments.clear();
      constants = weights = 0;
      fits(*node);
    }
    calls.back().push_back(node);
  }
  return calls;
}

bool pays(const std::vector<Node*>& nodes) {
  double moved = 0;
  for (const Node* node : nodes) moved += node->op().has(moves_data) ? work(*node) : least_worthwhile_move;
  return moved >= least_worthwhile_move;
}

// Replaces the nodes by one at the end of the graph. `inside` has each value's copy in the last body that needed one.
void outline(Graph& graph, const std::vector<Node*>& nodes, const Backend& backend, Values& inside) {
  auto body = std::make_shared<Graph>();
  inside.resize(graph.value_limit());
  Values operands, results, body_results;
  for (const Node* node : nodes) {
    body->set_origin(*node);
    Values inputs;
    for (const Value x : node->inputs()) {
      Value& copy = inside[x.id()];
      if (!copy || &copy.graph() != body.get())
        copy = x.constant() ? body->add(*x.constant()) : body->add_input(operands.emplace_back(x).type());
      inputs.push_back(copy);
    }
    const Node& copy = body->add_node(node->op(), inputs);
    for (size_t k = 0; k < copy.outputs().size(); ++k) inside[node->output(k).id()] = copy.output(k);
  }
  for (const Node* node : nodes)
    for (const Value x : node->outputs())
      if (x.uses().size() > inside[x.id()].uses().size()) body_results.push_back(inside[results.emplace_back(x).id()]);
  body->set_outputs(body_results);
  graph.insert_at_end();
  graph.set_origin(*nodes[0]);
  const Node& call = graph.add_node(Partition{std::string(backend.name), body}, operands);
  for (size_t k = 0; k < results.size(); ++k) graph.replace(results[k], call.output(k));
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) graph.erase(**node);
}

}  // namespace

bool partition(Graph& graph, const Backend& backend) {
  const std::vector<std::vector<Node*>> stages = assign_stages(graph, backend);
  // With nothing else to run, even a small call is better than making the app link a kernel.
  const std::vector<bool> checking = serves_only_checks(graph);
  const bool alone = backend.draft && stages.size() <= 4 && std::ranges::all_of(graph.nodes(), [&](const Node* node) {
                       return is_alias(*node) || checking[node->id()] || backend.takes(*node);
                     });
  bool any = false;
  Values inside;
  for (size_t k = 0; k < stages.size(); ++k)
    for (const std::vector<Node*>& nodes :
         k % 2 == 1 ? cut_into_calls(stages[k], backend) : std::vector(1, stages[k])) {
      if (k % 2 == 1 && (pays(nodes) || alone)) {
        outline(graph, nodes, backend, inside);
        any = true;
      } else {
        for (Node* node : nodes) graph.move_to_end(*node);
      }
    }
  for (Node* node : graph.nodes())
    if (node->as<Constant>()) graph.erase_if_dead(*node);
  return any;
}

}  // namespace ptec::inline backends
