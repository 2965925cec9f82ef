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
  // Another pass, and why the order matters.
  struct Order {
    std::string_view pass, reason;
  };
  std::string_view name;
  std::vector<Order> after;
  std::function<bool(Graph&)> run;  // Returns whether it changed the graph.
  std::vector<Order> before;        // For a pass that the other cannot know of.
  // Whether its changes leave work for the simplifying passes, and whether it can do without that being done first.
  bool leaves_unsimplified = false, takes_unsimplified = false;
};

}  // namespace ptec
