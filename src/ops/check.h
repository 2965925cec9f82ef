// Ops that fail the call unless a condition holds. They are never removed, but other work may move across them.
#pragma once

#include "ir/graph.h"

namespace ptec {

// Fails if `margin` is negative.
struct CheckSize {
  static const OpInfo info;
  Size margin;
  std::string failure;
  void fields(Fields& f);
  Types infer(const Types& in) const;
  Tensors run(const Frame& f) const;
};

// Its input is a rank-0 i64 that is 1 or 0, and it fails on 0.
struct CheckFlag {
  static const OpInfo info;
  std::string failure;
  void fields(Fields& f) { f("failure", failure); }
  Types infer(const Types& in) const;
  Tensors run(const Frame& f) const;
};

inline bool is_check(const Node& node) { return node.as<CheckSize>() || node.as<CheckFlag>(); }
// Adds a check that the one element of `condition` is not zero.
void check_true(Value condition, const std::string& failure);
// Erases the checks whose flags have been folded to 1, and says whether there were any.
bool erase_passed_checks(Graph& graph);
// By node id: whether it is a check, or is there only for checks.
std::vector<bool> serves_only_checks(const Graph& graph);

}  // namespace ptec
