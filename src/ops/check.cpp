#include "ops/check.h"

#include <algorithm>

#include "ir/define_op.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {
namespace {

Tensors fail_unless(bool holds, const std::string& failure) {
  if (!holds) throw Error("{}", failure).help("give inputs that the model accepts");
  return {};
}

}  // namespace

const OpInfo CheckSize::info = define_op<CheckSize>("check_size", opaque | ordered);
void CheckSize::fields(Fields& f) {
  f("margin", margin);
  f("failure", failure);
}
Types CheckSize::infer(const Types& in) const {
  expect_inputs(in, 0, 0);
  return {};
}
Tensors CheckSize::run(const Frame& f) const { return fail_unless(f(margin) >= 0, failure); }

const OpInfo CheckFlag::info = define_op<CheckFlag>("check_flag", opaque | ordered);
Types CheckFlag::infer(const Types& in) const {
  require(in == Types{{DType::i64}}, "it needs one rank-0 i64");
  return {};
}
Tensors CheckFlag::run(const Frame& f) const { return fail_unless(*f.in[0].data<int64_t>() != 0, failure); }

void check_true(Value condition, const std::string& failure) {
  const Value flag = cast(cast(reshape(condition, {}), DType::boolean), DType::i64);
  condition.graph().add_node(CheckFlag{failure}, {flag});
}

bool erase_passed_checks(Graph& graph) {
  bool any = false;
  for (Node* node : graph.nodes()) {
    if (!node->as<CheckFlag>() || node->input().uniform() != 1) continue;
    graph.replace(*node, Values{});
    any = true;
  }
  return any;
}

std::vector<bool> serves_only_checks(const Graph& graph) {
  std::vector<bool> serves(graph.node_limit());
  const auto only_checks_read = [&](Value x) {
    return std::ranges::all_of(x.uses(), [&](const Use& use) -> bool { return serves[use.node->id()]; });
  };
  const std::vector<Node*> nodes = graph.nodes();
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    const Node& node = **at;
    serves[node.id()] = is_check(node) || (!node.op().has(ordered) && !node.unused() &&
                                           std::ranges::all_of(node.outputs(), only_checks_read));
  }
  return serves;
}

}  // namespace ptec
