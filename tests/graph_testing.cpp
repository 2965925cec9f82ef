#include "graph_testing.h"

#include <cmath>
#include <random>

#include "ir/interpret.h"
#include "ir/text.h"

namespace ptec {
namespace {

Tensors run_seeded(const Graph& graph) {
  std::mt19937 random(1);
  Tensors inputs;
  for (const Value input : graph.inputs()) {
    std::vector<double> values(product(input.type().largest()));
    for (double& value : values) value = is_float(input.dtype()) ? std::normal_distribution<>()(random) : random() % 2;
    inputs.push_back(Tensor::of(input.dtype(), input.type().largest(), values));
  }
  Session session{bind_sizes(types_of(graph.inputs()), inputs, std::vector<std::string>(inputs.size()))};
  return interpret(graph, inputs, session);
}

}  // namespace

void expect_same_results(const Graph& before, const Graph& after) {
  const Tensors expected = run_seeded(before), actual = run_seeded(after);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t k = 0; k < actual.size(); ++k) {
    ASSERT_EQ(actual[k].sizes(), expected[k].sizes());
    const std::vector<double> a = actual[k].values<double>(), e = expected[k].values<double>();
    for (size_t i = 0; i < a.size(); ++i)
      ASSERT_NEAR(a[i], e[i], 1e-5 * (1 + std::abs(e[i]))) << print(before) << "became\n" << print(after);
  }
}

void expect_rewrite(const Pass& pass, std::string_view before, std::string_view after) {
  const Body graph = parse_graph(before);
  pass.run(*graph);
  verify(*graph);
  EXPECT_EQ(print(*graph), print(*parse_graph(after)));
  expect_same_results(*parse_graph(before), *graph);
}

std::string op_names(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const Node* node : graph.nodes())
    if (!node->as<Constant>()) names.push_back(node->op().info().name);
  return join(names, " ");
}

std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.describe();
  }
  return "nothing was refused";
}

}  // namespace ptec
