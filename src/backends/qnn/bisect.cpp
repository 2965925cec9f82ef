#include "backends/qnn/bisect.h"

#include <algorithm>

namespace ptec::qnn {
namespace {

Prefix prefix_of(const ptec::Graph& body, std::span<ptec::Node* const> nodes) {
  Prefix prefix{std::make_shared<ptec::Graph>()};
  ptec::Graph& graph = *prefix.graph;
  Values copies(body.value_limit());
  for (const ptec::Node* node : nodes) {
    graph.set_origin(*node);
    Values inputs;
    for (const Value x : node->inputs()) {
      Value& copy = copies[x.id()];
      if (!copy && !x.constant()) prefix.inputs.push_back(std::ranges::find(body.inputs(), x) - body.inputs().begin());
      if (!copy) copy = x.constant() ? graph.add(*x.constant()) : graph.add_input(x.type());
      inputs.push_back(copy);
    }
    const Values& results = graph.add_node(node->op(), inputs).outputs();
    for (size_t k = 0; k < results.size(); ++k) copies[node->output(k).id()] = results[k];
  }
  Values outputs;
  for (const ptec::Node* node : nodes)
    for (const Value y : node->outputs())
      if (y.uses().size() > copies[y.id()].uses().size()) outputs.push_back(copies[y.id()]);
  graph.set_outputs(outputs);
  return prefix;
}

}  // namespace

Fault find_fault(const ptec::Graph& body, std::string failure, const std::function<std::string(const Prefix&)>& trial) {
  std::vector<ptec::Node*> nodes = body.nodes();
  std::erase_if(nodes, [](const ptec::Node* node) { return node->as<Constant>(); });
  size_t good = 0, bad = nodes.size();
  while (bad - good > 1) {
    const size_t middle = (good + bad) / 2;
    std::string tried = trial(prefix_of(body, std::span(nodes).first(middle)));
    (tried.empty() ? good : bad) = middle;
    if (!tried.empty()) failure = std::move(tried);
  }
  return {nodes[bad - 1], std::move(failure)};
}

}  // namespace ptec::qnn
