#include "engine/executor.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "ir/interpret.h"
#include "ir/text.h"
#include "kernels/kernels.h"
#include "ops/control.h"
#include "ops/create.h"
#include "ops/matmul.h"

namespace ptec {
namespace {

// A graph of one op, whose input types are separated by spaces.
Body one_op(const std::string& types, const std::string& op, const std::string& attributes = "") {
  std::string inputs, operands;
  for (size_t at = 0; at < types.size(); at = types.find(']', at) + 2) {
    inputs += fmt::format("{}%x{}: {}", at ? ", " : "", at, types.substr(at, types.find(']', at) + 1 - at));
    operands += fmt::format("{}%x{}", at ? ", " : "", at);
  }
  return parse_graph(fmt::format("graph({}):\n  %y = {}({}{}{})\n  return %y", inputs, op, operands,
                                 attributes.empty() ? "" : ", ", attributes));
}

Tensors random_inputs(const Graph& graph) {
  std::mt19937 random(1);
  Tensors inputs;
  for (const Value input : graph.inputs()) {
    std::vector<double> values(product(input.type().largest()));
    for (double& value : values) value = is_float(input.dtype()) ? random() / 0x1p31 - 1 : random() % 2;
    inputs.push_back(Tensor::of(input.dtype(), input.type().largest(), values));
  }
  return inputs;
}

Tensor floats(const Ints& sizes, const std::vector<double>& values) { return Tensor::of(DType::f32, sizes, values); }

class FastPaths : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const kernels::Set* set = GetParam() == std::string("avx2") ? kernels::avx2() : &kernels::portable();
    if (!set) GTEST_SKIP() << "this CPU lacks AVX2";
    kernels::force(set);
  }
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
INSTANTIATE_TEST_SUITE_P(, FastPaths, testing::Values("portable", "avx2"), [](const auto& p) { return p.param; });

const std::string plain = "stride=[1,1], dilation=[1,1], before=[0,0], after=[0,0]",
                  skewed = "stride=[2,1], dilation=[1,2], before=[1,2], after=[2,0]",
                  line = "stride=[2], dilation=[2], before=[1], after=[2]", last = ", channels_last=true";

TEST_P(FastPaths, Products) {
  for (const int m : {1, 2, 3, 4, 5, 6, 7})
    for (const int n : {1, 7, 8, 9, 16, 17}) check(fmt::format("f32[{0},5] f32[{1},5] f32[{1}]", m, n), "linear");
  check("f32[2,25,259] f32[261,259] f32[261]", "linear");
  check("f32[9] f32[3,9]", "linear");
  check("f32[2,0] f32[3,0] f32[3]", "linear");
  check("f32[0,4] f32[3,4]", "linear");
  check("f32[2,1,49,7] f32[1,3,7,259]", "matmul");
  check("f32[2,3,5,7] f32[2,1,19,7]", "matmul", "transpose_b=true");
  check("f64[5,7] f64[7,3]", "matmul");
}

TEST_P(FastPaths, Convolutions) {
  check("f32[2,5,13,11] f32[19,5,3,2] f32[19]", "conv", skewed);
  check("f32[2,13,11,6] f32[34,3,2,3] f32[34]", "conv", skewed + ", groups=2" + last);
  check("f32[1,70,9,9] f32[259,70,1,1] f32[259]", "conv", plain);
  check("f32[1,7,9,6] f32[9,1,1,2]", "conv", plain + ", groups=3" + last);
  check("f32[1,3,7,9] f32[4,3,1,1]", "conv", skewed);
  check("f32[2,19,9,8] f32[19,1,3,3] f32[19]", "conv", skewed + ", groups=19");
  check("f32[2,9,8,19] f32[19,2,3,1]", "conv", skewed + ", groups=19" + last);
  check("f32[1,3,9,8] f32[6,1,3,3]", "conv", skewed + ", groups=3");
  check("f32[2,4,9] f32[6,2,3] f32[6]", "conv", line + ", groups=2");
  check("f32[2,9,4] f32[4,3,1]", "conv", line + ", groups=4" + last);
}

TEST_P(FastPaths, Pools) {
  for (const std::string kind : {"average=true, ", ""}) {
    check("f32[2,11,9,8]", "pool", kind + "size=[3,3], " + skewed);
    check("f32[2,9,8,17]", "pool", kind + "size=[2,3], " + plain + last);
    check("f32[2,3,9]", "pool", kind + "size=[3], " + line);
  }
}

TEST_P(FastPaths, Attention) {
  check("f32[2,6,50,9] f32[2,2,19,9] f32[2,2,19,17]", "attention", "scale=0.3");
  check("f32[2,51,4] f32[1,70,4] f32[1,70,5] f32[2,1,70]", "attention", "causal=true");
  check("f32[51,4] f32[7,4] f32[7,5] f32[51,7]", "attention", "causal=true");
  // Half or a quarter of these queries see no key.
  check("f32[2,6,9,4] f32[2,2,2,4] f32[2,2,2,5] bool[6,9,2]", "attention");
  check("f32[2,9,4] f32[2,11,4] f32[2,11,5] bool[9,1]", "attention");
  const Body graph = one_op("f32[2,3] f32[2,3] f32[2,3] f32[2,2]", "attention");
  Tensors inputs = random_inputs(*graph);
  inputs[3] = floats({2, 2}, {-INFINITY, -INFINITY, 0, -INFINITY});
  compare(*graph, inputs);
}

TEST_P(FastPaths, Broadcasts) {
  for (const std::string fn : {"add", "sub", "mul", "div", "minimum", "maximum"}) {
    for (const char* types : {"f32[3,1,19] f32[1,5,19]", "f32[3,5,1] f32[3,1,9]", "f32[] f32[]"})
      check(types, "binary", "fn=" + fn);
    compare(*one_op("f32[5,1] f32[1,5]", "binary", "fn=" + fn),
            {floats({5, 1}, {NAN, INFINITY, -INFINITY, 0, 1}), floats({1, 5}, {NAN, INFINITY, -INFINITY, 0, 1})});
  }
  check("f32[3,151,151] f32[3,1,1]", "binary", "fn=sub");
}

TEST_P(FastPaths, FunctionsAreAccurateEverywhere) {
  std::vector<double> values{NAN, INFINITY, -INFINITY, 0, 1e-30, -1e-30, 1e-5, 1e30, -1e30};
  for (int k = -8000; k <= 8000; ++k) values.push_back(k * 0.0137);
  const Tensor x = floats({std::ssize(values)}, values);
  const std::string type = fmt::format("f32[{}]", values.size());
  for (const std::string fn : {"exp", "sigmoid", "tanh", "silu", "hardswish", "hardsigmoid"})
    compare(*one_op(type, "unary", "fn=" + fn), {x}, 3e-7, 1e-42);
  compare(*one_op(type, "unary", "fn=gelu"), {x}, 6e-7, 1e-42);
  // In the negative tail, this form magnifies the rounding of its cubic.
  compare(*one_op(type, "unary", "fn=gelu_tanh"), {x}, 3e-7, 3e-8);
  compare(*one_op(type, "clamp", "min=-0.1, max=6"), {x}, 0, 0);
}

TEST_P(FastPaths, Reductions) {
  for (const char* attributes : {"axis=0", "axis=1, log=true", "axis=2", "axis=2, log=true"})
    check("f32[3,70,19]", "softmax", attributes);
  compare(*one_op("f32[5,2]", "softmax", "axis=1"),
          {floats({5, 2}, {NAN, 1, INFINITY, 1, -INFINITY, 1, -INFINITY, -INFINITY, 1000, 999})});
  for (const char* attributes : {"fn=sum, axes=[0]", "fn=mean, axes=[1,2]", "fn=mean, axes=[2,3]", "axes=[0,2]"})
    check("f32[3,5,7,9]", "reduce", attributes);
  check("f32[3,19] f32[19] f32[19]", "norm");
  check("f32[3,7] f32[7]", "norm", "centered=false");
  compare(*one_op("f32[3]", "norm"), {floats({3}, {1e6, 1e6 + 1, 1e6 + 3})});
}

TEST_P(FastPaths, OneWeightInSeveralForms) {
  Graph graph;
  const Value x = graph.add_input({DType::f32, {3, 2}}), w = constant(graph, floats({2, 2}, {1, 2, 3, 4}));
  graph.set_outputs({matmul(linear(matmul(linear(x, w), w), w), linear(w, w))});
  compare(graph, random_inputs(graph));
}

TEST(Executor, ObservesTheTopGraphOnly) {
  Graph graph;
  const Value flag = graph.add_input({DType::boolean, {}}), x = graph.add_input({DType::f32, {2}});
  const Value y = graph.add(If{one_op("f32[2]", "unary", "fn=exp"), one_op("f32[2]", "unary", "fn=neg")}, {flag, x});
  graph.set_outputs({linear(y, constant(graph, floats({1, 2}, {1, 10})))});
  Session session;
  std::vector<std::pair<Value, std::vector<double>>> seen;
  Executor(graph).run({Tensor::of(DType::boolean, {}, Ints{0}), floats({2}, {1, 2})}, session,
                      [&](Value value, const Tensor& tensor) { seen.emplace_back(value, tensor.values<double>()); });
  EXPECT_EQ(seen, (decltype(seen){{flag, {0}}, {x, {1, 2}}, {y, {-1, -2}}, {graph.outputs()[0], {-21}}}));
  EXPECT_FALSE(session.run_body);
}

}  // namespace
}  // namespace ptec
