// The fixture of the engine's tests, which judges fast steps by the reference kernels on every instruction set.
#pragma once

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "engine/executor.h"
#include "ir/interpret.h"
#include "ir/text.h"
#include "kernels/kernels.h"
#include "ops/create.h"
#include "ops/quantize.h"

namespace ptec::engine_testing {

// A graph of one op, whose input types are separated by spaces.
inline Body one_op(const std::string& types, const std::string& op, const std::string& attributes = "") {
  std::string inputs, operands;
  for (size_t at = 0; at < types.size(); at = types.find(']', at) + 2) {
    inputs += fmt::format("{}%x{}: {}", at ? ", " : "", at, types.substr(at, types.find(']', at) + 1 - at));
    operands += fmt::format("{}%x{}", at ? ", " : "", at);
  }
  return parse_graph(fmt::format("graph({}):\n  %y = {}({}{}{})\n  return %y", inputs, op, operands,
                                 attributes.empty() ? "" : ", ", attributes));
}

inline Tensors random_inputs(const Graph& graph) {
  std::mt19937 random(1);
  Tensors inputs;
  for (const Value input : graph.inputs()) {
    std::vector<double> values(product(input.type().largest()));
    for (double& value : values) value = is_float(input.dtype()) ? random() / 0x1p31 - 1 : random() % 2;
    inputs.push_back(Tensor::of(input.dtype(), input.type().largest(), values));
  }
  return inputs;
}

inline Tensor floats(const Ints& sizes, const std::vector<double>& values) {
  return Tensor::of(DType::f32, sizes, values);
}

class FastPaths : public testing::TestWithParam<const kernels::Set*> {
 protected:
  void SetUp() override { kernels::force(GetParam()); }
  void TearDown() override { kernels::force(nullptr); }

  // Results must be near the reference's, and the same bytes on any number of threads.
  static void compare(const Graph& graph, const Tensors& inputs, double relative = 1e-5, double absolute = 1e-5) {
    SCOPED_TRACE(print(graph));
    Session session;
    const Tensor expected = interpret(graph, inputs, session)[0], actual = Executor(graph, 1).run(inputs, session)[0];
    ASSERT_EQ(actual.sizes(), expected.sizes());
    EXPECT_TRUE(Executor(graph, 3).run(inputs, session)[0].bytes().text() == actual.bytes().text());
    const std::vector<double> a = actual.values<double>(), e = expected.values<double>();
    for (size_t k = 0; k < a.size(); ++k)
      if (std::isfinite(e[k]))
        ASSERT_NEAR(a[k], e[k], absolute + relative * std::abs(e[k])) << "at " << k;
      else
        ASSERT_THAT(a[k], testing::NanSensitiveDoubleEq(e[k])) << "at " << k;
  }

  // With every operand an input, and then with all but the first constant.
  static void check(const std::string& types, const std::string& op, const std::string& attributes = "") {
    const Body graph = one_op(types, op, attributes);
    const Tensors inputs = random_inputs(*graph);
    compare(*graph, inputs);
    Graph fixed;
    Values operands{fixed.add_input(graph->inputs()[0].type())};
    for (size_t k = 1; k < inputs.size(); ++k) operands.push_back(constant(fixed, inputs[k]));
    fixed.set_outputs(fixed.splice(*graph, operands));
    compare(fixed, {inputs[0]});
  }
};

inline Constant random_weight(const Ints& sizes, double reach) {
  std::mt19937 random(product(sizes));
  std::vector<double> values(product(sizes));
  for (double& value : values) value = (random() / 0x1p31 - 1) * reach;
  return Constant(floats(sizes, values));
}

// With `bits` of 8 or 4, it has a scale for each `run` of a row.
inline Value weight(Graph& graph, const Ints& sizes, int bits = 32, int64_t run = 0) {
  const double reach = 1 / std::sqrt(product(sizes) / sizes[0]);
  if (bits == 32) return graph.add(random_weight(sizes, reach));
  const int64_t top = bits == 8 ? 127 : 7;
  Encoding e{.min = -top - 1, .max = top, .block = sizes};
  e.block[0] = 1;
  if (run) e.block[1] = run;
  for (int64_t k = 0; k < product(sizes) / product(e.block); ++k) e.scales.push_back(reach / top * (1 + k % 3) / 2);
  e.zero_points.resize(e.scales.size());
  return graph.add(dequantized(Constant(random_weight(sizes, top).load().cast(DType::i8)), e));
}

// Calls `use` with a graph of one input, and the steps that it runs as. None may be a reference kernel.
template <class Use>
void with_graph(const Type& input, Value (*build)(Value), size_t steps, Use use) {
  Graph graph;
  graph.set_outputs({build(graph.add_input(input))});
  Session session;
  std::vector<StepTime> profile;
  Executor(graph).run(random_inputs(graph), session, &profile);
  EXPECT_EQ(profile.size(), steps) << print(graph);
  for (const StepTime& step : profile) EXPECT_TRUE(step.fast) << step.op;
  use(graph, random_inputs(graph));
}

}  // namespace ptec::engine_testing
