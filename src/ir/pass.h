#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace ptec {

// Looks at one node. To rewrite it, adds nodes (they go just before it) and returns what replaces its results;
// otherwise returns nothing.
using Rule = std::function<Values(Node&)>;

// A rule for the nodes whose op is a T, and which have one result. A null value means no rewrite.
template <class T>
Rule rule(Value (*rewrite)(const Node&, const T&)) {
  return [rewrite](Node& node) {
    const T* op = node.as<T>();
    const Value result = op ? rewrite(node, *op) : Value();
    return result ? Values{result} : Values{};
  };
}

// Offers every node but constants, and every such node that a rewrite makes, to the rules in turn. Returns whether any
// fired.
bool rewrite(Graph& graph, const std::vector<Rule>& rules);

struct Pass {
  struct After {
    std::string_view pass, reason;
  };
  std::string_view name;
  std::vector<After> after;         // Those of them that are run at all are run first.
  std::function<bool(Graph&)> run;  // Returns whether it changed the graph.
};

struct PassOptions {
  std::vector<std::string> skip, dump;  // Names of passes. "all" dumps after each.
  bool verify = false;                  // After each pass, rather than only at the end.
  bool time = false;
  std::function<void(const std::string&)> log;  // Takes the dumps and times.
};

// The order that the declared dependencies give; ties keep the order of the list. A cycle is a Bug.
std::vector<Pass> schedule(const std::vector<Pass>& passes);
// Runs each pass, in that order, on the graph and on those nested in it.
void run_passes(Graph& graph, const std::vector<Pass>& passes, const PassOptions& options = {});

}  // namespace ptec
