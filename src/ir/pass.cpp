#include "ir/pass.h"

#include <algorithm>
#include <chrono>

#include "base/process.h"
#include "ir/text.h"

namespace ptec {
namespace {

// Rewrites of rewrites this deep mean that rules undo each other.
constexpr int deepest_rewrite = 200;

bool offer(Node& node, const std::vector<Rule>& rules, int depth) {
  if (node.as<Constant>()) return false;
  allow_interrupt();
  Graph& graph = node.graph();
  graph.insert_before(node);
  for (const Rule& rule : rules) {
    const int first_new = graph.node_limit();
    Values results;
    try {
      results = rule(node);
    } catch (const Error& error) {
      throw error.within(to_string(node.origin()));
    }
    if (results.empty() && graph.node_limit() == first_new) continue;
    graph.insert_before(node);
    if (!results.empty() && depth > deepest_rewrite)
      throw Bug("rule {} rewrites {} from {} without end", &rule - rules.data(), node.op(), node.origin());
    if (!results.empty()) graph.replace(node, results);
    const std::vector<Node*> made = graph.nodes_since(first_new);
    for (Node* piece : made) graph.erase_if_dead(*piece);
    if (results.empty()) continue;
    for (Node* piece : made)
      if (!piece->erased()) offer(*piece, rules, depth + 1);
    return true;
  }
  return false;
}

bool names(const std::vector<std::string>& list, std::string_view name) {
  return std::ranges::find(list, name) != list.end();
}

}  // namespace

bool rewrite(Graph& graph, const std::vector<Rule>& rules) {
  bool changed = false;
  for (Node* node : graph.nodes())
    if (!node->erased()) changed |= offer(*node, rules, 0);
  graph.insert_at_end();
  return changed;
}

std::vector<Pass> schedule(const std::vector<Pass>& passes) {
  std::vector<Pass> sorted;
  std::vector<std::string> path;
  const std::function<void(const Pass&)> place = [&](const Pass& pass) {
    if (std::ranges::find(sorted, pass.name, &Pass::name) != sorted.end()) return;
    if (names(path, pass.name)) throw Bug("passes wait for each other: {} after {}", join(path, " after "), pass.name);
    path.emplace_back(pass.name);
    for (const Pass::After& after : pass.after)
      if (const auto earlier = std::ranges::find(passes, after.pass, &Pass::name); earlier != passes.end())
        place(*earlier);
    path.pop_back();
    sorted.push_back(pass);
  };
  std::ranges::for_each(passes, place);
  return sorted;
}

void run_passes(Graph& graph, const std::vector<Pass>& passes, const PassOptions& options) {
  bool idle = passes.size() == 1;  // A whole pipeline also checks the graph that it was given.
  for (const Pass& pass : schedule(passes)) {
    if (names(options.skip, pass.name)) continue;
    const auto start = std::chrono::steady_clock::now();
    bool changed = false;
    try {
      for_each_graph(graph, [&](Graph& each) { changed |= pass.run(each); });
      if (options.verify) verify(graph);
    } catch (const Bug& bug) {
      throw Bug("in the pass {}: {}", pass.name, bug.what());
    }
    idle &= !changed;
    const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
    if (options.time)
      options.log(fmt::format("{:8.2f} ms  {}{}\n", taken.count(), pass.name, changed ? "" : " (no change)"));
    if (names(options.dump, pass.name) || names(options.dump, "all"))
      options.log(fmt::format("// after {}\n{}", pass.name, print(graph, true)));
  }
  if (!idle) verify(graph);
}

}  // namespace ptec
