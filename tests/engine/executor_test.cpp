#include "base/threads.h"
#include "engine/engine_testing.h"
#include "engine/step_plan.h"
#include "ops/attention.h"
#include "ops/control.h"
#include "ops/conv.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace ptec::engine_testing {
namespace {

INSTANTIATE_TEST_SUITE_P(, FastPaths, testing::ValuesIn(kernels::available()),
                         [](const auto& p) { return std::to_string(p.index); });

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

TEST_P(FastPaths, ConvolutionsInNarrowGroups) {
  for (const char* window :
       {"stride=[1,1], dilation=[1,1]", "stride=[2,2], dilation=[1,1]", "stride=[1,1], dilation=[2,3]"})
    for (const char* types : {"f32[2,5,17,24] f32[48,3,3,8] f32[48]", "f32[1,5,9,15] f32[24,3,3,5]"})
      check(types, "conv", fmt::format("{}, before=[1,2], after=[1,1], groups=3, channels_last=true", window));
}

TEST_P(FastPaths, TransposedConvolutionsSkipTheirZeros) {
  for (const char* window :
       {"stride=[2,2], before=[1,1], after=[1,1], extra=[1,0]", "stride=[3,1], before=[0,2], after=[3,0], extra=[0,0]",
        "stride=[5,4], before=[0,0], after=[0,0], extra=[4,3]"})
    check("f32[2,3,5,4] f32[6,3,4,3] f32[6]", "conv", fmt::format("{}, dilation=[1,1], transposed=true", window));
  const Body graph = parse_graph(R"(graph(%x: f32[1,8,8,4]):
      %w = constant(value=f32[4,2,2,4] #1)
      %y = conv(%x, %w, stride=[2,2], dilation=[1,1], before=[0,0], after=[0,0], extra=[0,0], transposed=true, channels_last=true)
      return %y)");
  Session session;
  std::vector<StepTime> profile;
  Executor(*graph).run(random_inputs(*graph), session, &profile);
  EXPECT_EQ(profile[0].operations, 2 * 16 * 16 * 4 * 4);
}

TEST_P(FastPaths, BilinearResizesAreOneStep) {
  for (const char* sizes : {"[13,20]", "[3,2]", "[5,9]", "[8,7]", "[1,1]"})
    for (const char* corners : {"true", "false"})
      for (const char* type : {"f32[2,5,7,19]", "f32[1,5,7,3]"})
        check(type, "resize",
              fmt::format("mode=linear, sizes={}, align_corners={}, channels_last=true", sizes, corners));
  const auto enlarged = [](Value x) { return add_op(Resize{Resize::linear, {9, 11}, false, true}, {x}); };
  with_graph({DType::f32, {1, 4, 5, 16}}, enlarged, 1,
             [](const Graph& graph, const Tensors& inputs) { compare(graph, inputs); });
}

TEST_P(FastPaths, PositionsAndFlags) {
  const auto check_fast = [](const std::string& types, const std::string& op, const std::string& attributes = "") {
    EXPECT_TRUE(runs_fast(*one_op(types, op, attributes)->nodes()[0])) << op << ' ' << attributes;
    check(types, op, attributes);
  };
  for (const std::string fn : {"add", "sub", "mul", "minimum", "maximum", "eq", "ne", "lt", "le"})
    for (const char* types : {"i64[3,1] i64[1,19]", "i64[3,19] i64[]", "i64[] i64[]"})
      check_fast(types, "binary", "fn=" + fn);
  check_fast("f32[3,19] f32[19]", "binary", "fn=lt");
  for (const char* fn : {"fn=bitwise_and", "fn=bitwise_or"}) check_fast("bool[3,19] bool[3,1]", "binary", fn);
  check_fast("bool[3,19]", "unary", "fn=bitwise_not");
  for (const char* fn : {"fn=sin", "fn=cos"}) check_fast("f32[3,19]", "unary", fn);
  for (const char* types : {"bool[3,1] f32[3,19] f32[]", "bool[3,19] i64[19] i64[3,1]"}) check_fast(types, "where");
  for (const char* type : {"bool[19]", "u8[19]", "i64[3,1]"}) check_fast(type, "cast", "to=f32");
  for (const char* type : {"bool[19]", "i32[19]"}) check_fast(type, "cast", "to=i64");
  check_fast("f16[2,5,3] i64[2] f16[2,2,3]", "put", "axis=1");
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
  // The last two have many short rows, which go together.
  for (const char* types : {"f32[3,151,151] f32[3,1,1]", "f32[3,1501,19] f32[3,1,19]", "f32[19] f32[2,37,19]"})
    check(types, "binary", "fn=sub");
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

Value conv(Value x, Value filter, int64_t stride = 1, int64_t groups = 1, int64_t dilation = 1) {
  const int64_t padding = filter.size(1).value() / 2;
  return add_op(Conv{Window{.stride = {stride, stride},
                            .dilation = {dilation, dilation},
                            .before = {padding, padding},
                            .after = {padding, padding},
                            .channels_last = true},
                     groups},
                {x, filter, weight(x.graph(), {filter.size(0).value()})});
}

Value qdq(Value x, float scale = 1.0F / 128) {
  return add_op(
      Dequantize{},
      {add_op(Quantize{encoded(DType::i8, {.min = -128, .max = 127, .scales = {scale}, .zero_points = {-9}})}, {x})});
}

TEST_P(FastPaths, LayersFuseTheirEpilogues) {
  const auto near = [](const Graph& graph, const Tensors& inputs) { compare(graph, inputs); };
  // Winograd's, with parts of tiles and of bands.
  with_graph(
      {DType::f32, {2, 13, 10, 70}},
      [](Value x) { return sigmoid(relu(conv(x, weight(x.graph(), {70, 3, 3, 70})) + x) * 2); }, 1, near);
  with_graph(
      {DType::f32, {1, 9, 17, 19}},
      [](Value x) { return clamp(x + conv(x, weight(x.graph(), {19, 7, 7, 1}), 1, 19), -1, 0.5); }, 1, near);
  with_graph(
      {DType::f32, {1, 9, 17, 19}}, [](Value x) { return tanh(conv(x, weight(x.graph(), {19, 5, 5, 1}), 2, 19)); }, 1,
      near);
  // Several blocks of rows, of depth and of columns. The slice is the other step.
  const auto residual = [](Value x) {
    const Value skip = slice(x, 1, 0, 139);
    return relu(linear(x, weight(x.graph(), {139, 1100})) + skip);
  };
  with_graph({DType::f32, {211, 1100}}, residual, 2, near);
}

TEST_P(FastPaths, LongChainsAreCutUp) {
  const auto chain = [](Value x) {
    Value y = x;
    for (int k = 0; k < 30; ++k)
      y = k % 3 == 0 ? abs(x) - y * 0.5 : k % 3 == 1 ? tanh(y) : maximum(y, weight(x.graph(), {7}));
    return y;
  };
  Graph graph;
  graph.set_outputs({chain(graph.add_input({DType::f32, {300, 7}}))});
  compare(graph, random_inputs(graph));
}

TEST_P(FastPaths, QuantizedLayers) {
  const auto near = [](const Graph& graph, const Tensors& inputs) { compare(graph, inputs); };
  const Type image{DType::f32, {2, 7, 9, 19}}, rows{DType::f32, {3, 5, 448}};
  with_graph(image, [](Value x) { return conv(qdq(x), weight(x.graph(), {21, 3, 3, 19}, 8), 2); }, 2, near);
  with_graph(image, [](Value x) { return conv(qdq(x), weight(x.graph(), {19, 3, 3, 1}, 8), 1, 19, 2); }, 2, near);
  with_graph(
      image, [](Value x) { return conv(add_op(RoundDynamic{3}, {x}), weight(x.graph(), {5, 3, 3, 19}, 8)); }, 1, near);
  with_graph(
      rows, [](Value x) { return linear(add_op(RoundDynamic{1}, {x}), weight(x.graph(), {37, 448}, 8)); }, 1, near);
  with_graph(rows, [](Value x) { return linear(x, weight(x.graph(), {37, 448}, 8)); }, 1, near);
  with_graph(rows, [](Value x) { return linear(x, weight(x.graph(), {37, 448}, 4, 32)); }, 1, near);
  // A sum that lies at a tie may round either way.
  with_graph(
      image, [](Value x) { return qdq(relu(qdq(conv(qdq(x), weight(x.graph(), {19, 1, 1, 19}, 8))) + x)); }, 2,
      [](const Graph& graph, const Tensors& inputs) { compare(graph, inputs, 0, 1.01 / 128); });
}

// Its scales are powers of two, so that the reference's sums are exact too.
Value exact_conv(Value x, int64_t groups) {
  const int64_t channels = x.size(3).value();
  const Tensor levels = random_weight({channels, 3, 3, channels / groups}, 127).load().cast(DType::i8);
  const Encoding e{.min = -128, .max = 127, .scales = {groups == 1 ? 0x1p-10F : 0x1p-8F}, .zero_points = {0}};
  return conv(x, x.graph().add(dequantized(Constant(levels), e)), 1, groups);
}

TEST_P(FastPaths, Int8LayersRequantizeAsTheirEpiloguesWould) {
  const std::function<Value(Value y, Value x)> epilogues[] = {
      [](Value y, Value) { return y; },
      [](Value y, Value) { return relu(qdq(y)); },
      [](Value y, Value) { return relu(qdq(y, 1.0F / 32)); },
      [](Value y, Value) { return qdq(clamp(qdq(y), -0.301, 0.4)); },
      [](Value y, Value x) { return y + x; },
      [](Value y, Value x) { return relu(x + qdq(relu(y), 1.0F / 64)); },
      [](Value y, Value x) { return relu(y) + x; },
      [](Value y, Value x) { return qdq(y) - x; },
      [](Value y, Value x) { return y + qdq(slice(x, 1, 0, 1)); },
      [](Value y, Value) { return y + qdq(abs(y)); }};
  for (const auto& epilogue : epilogues)
    for (const int64_t groups : {1, 37}) {
      Graph graph;
      const Value x = qdq(graph.add_input({DType::f32, {2, 5, 9, 37}}));
      graph.set_outputs({qdq(exact_conv(qdq(epilogue(exact_conv(x, groups), x)), 1))});
      compare(graph, random_inputs(graph), 0, 0);
    }
}

TEST_P(FastPaths, ALayerRunsOnceIfItsResultIsReadAsBytesAndAdded) {
  const auto blocks = [](Value input) {
    Value x = qdq(input);
    for (int k = 0; k < 3; ++k) x = qdq(relu(qdq(exact_conv(x, 1), 1.0F / 64) + x));
    return x;
  };
  with_graph({DType::f32, {1, 5, 9, 37}}, blocks, 4,
             [](const Graph& graph, const Tensors& inputs) { compare(graph, inputs, 0, 0); });
}

TEST_P(FastPaths, NarrowWeightsStayNarrow) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    Graph graph;
    const Value w = graph.add(Constant(random_weight({128, 400}, 0.05).load().cast(dtype)));
    graph.set_outputs({linear(graph.add_input({dtype, {5, 400}}), w)});
    compare(graph, random_inputs(graph), dtype == DType::f16 ? 0x1p-10 : 0x1p-7);
    EXPECT_EQ(Executor(graph).weight_bytes(), 128 * 400 * 2);
  }
}

TEST_P(FastPaths, MovesAreFoldedOrCopiedOnce) {
  const auto near = [](const Graph& graph, const Tensors& inputs) { compare(graph, inputs); };
  with_graph(
      {DType::f32, {2, 50, 3, 4, 9}},
      [](Value x) {
        const auto part = [&](int k) { return transpose(select(x, 2, k), 1, 2); };
        return transpose(add_op(Attention{0.3}, {part(0), part(1), part(2)}), 1, 2);
      },
      1, near);
  with_graph(
      {DType::f32, {3, 20, 9}}, [](Value x) { return matmul(slice(x, 1, 1, 6, 3), transpose(x, 1, 2)); }, 1, near);
  with_graph(
      {DType::f32, {3, 70, 9}},
      [](Value x) { return concat({transpose(x, 1, 2), expand(slice(transpose(x, 1, 2), 1, 2, 1), {3, 4, 70})}, 1); },
      1, near);
  with_graph(
      {DType::f32, {3, 7, 9}}, [](Value x) { return pad(slice(x, 2, 1, 4, 2), {0, 1, 2}, {1, 0, 3}, 5); }, 1, near);
}

TEST_P(FastPaths, AProductRunsOnceWhateverReadsIt) {
  Values (*const builds[])(Value) = {
      [](Value x) {
        const Value y = permute(matmul(x, x), {1, 0, 2});
        return Values{abs(y), slice(y, 0, 1, 2)};
      },
      [](Value x) {
        const Value y = relu(linear(x, weight(x.graph(), {5, 5})));
        const Value levels = add_op(
            Quantize{encoded(DType::i16, {.min = -32768, .max = 32767, .scales = {0x1p-4F}, .zero_points = {0}})}, {y});
        return Values{add_op(Dequantize{}, {levels}), levels};
      }};
  for (const auto build : builds) {
    Graph graph;
    graph.set_outputs(build(graph.add_input({DType::f32, {3, 5, 5}})));
    Session session;
    std::vector<StepTime> profile;
    Executor(graph).run(random_inputs(graph), session, &profile);
    EXPECT_EQ(std::ranges::count_if(profile, [](const StepTime& step) { return step.operations > 0; }), 1);
    compare(graph, random_inputs(graph));
  }
}

TEST(Executor, GrowsWithItsInputsAndThenStopsGrowing) {
  Graph graph;
  const Value x = graph.add_input({DType::f32, {Size::symbol("n", 0, Size::unbounded), 24}}),
              y = relu(linear(x, weight(graph, {24, 24})));
  graph.set_outputs({matmul(softmax(add_op(MatMul{true}, {y, x}), -1), y)});
  Executor executor(graph);
  std::vector<uint64_t> bytes;
  for (const int64_t n : {3, 40, 40, 0, 17, 40}) {
    Session session{{{"n", n}}};
    const Tensors inputs{random_weight({n, 24}, 1).load()};
    EXPECT_THAT(executor.run(inputs, session)[0].values<float>(),
                testing::Pointwise(testing::FloatNear(1e-5F), interpret(graph, inputs, session)[0].values<float>()));
    bytes.push_back(executor.working_bytes());
  }
  EXPECT_LT(bytes[0], bytes[2]);
  EXPECT_EQ(bytes[2], bytes.back());
}

TEST(Executor, RefusesSizesThatOnlyMightHaveFitted) {
  const Size n = Size::symbol("n", 1, 100);
  const std::function<Value(Value)> builds[] = {
      [](Value x) { return relu(reshape(x, {4, 4})); },
      [](Value x) { return x + weight(x.graph(), {16}); },
      [](Value x) { return linear(x, weight(x.graph(), {3, 16})); },
      [](Value x) { return concat({x, weight(x.graph(), {1, 16})}, 0); },
      [&](Value x) {
        return matmul(add_op(Slice{.axis = 1, .start = 14, .length = 2}, {x}),
                      transpose(add_op(Slice{.axis = 1, .start = 0, .length = 2}, {x}), 0, 1));
      },
      [](Value x) { return add_op(Expand{{3, 16}}, {x}); }};
  for (const auto& build : builds) {
    Graph graph;
    graph.set_outputs({build(graph.add_input({DType::f32, {1, n}}))});
    Session fits{{{"n", 16}}}, short_one{{{"n", 15}}};
    const Tensors whole{random_weight({1, 16}, 1).load()};
    EXPECT_THAT(Executor(graph).run(whole, fits)[0].values<float>(),
                testing::Pointwise(testing::FloatNear(1e-5F), interpret(graph, whole, fits)[0].values<float>()));
    EXPECT_THROW(Executor(graph).run({random_weight({1, 15}, 1).load()}, short_one), Error) << print(graph);
  }
}

TEST(Executor, InstancesRunSideBySide) {
  Graph graph;
  const Value x = graph.add_input({DType::f32, {1, 16, 16, 32}});
  graph.set_outputs({conv(relu(conv(x, weight(graph, {32, 3, 3, 32}))), weight(graph, {8, 1, 1, 32}))});
  Executor first(graph, 1), second(first, 1);
  std::string results[2];
  parallel_for(2, 2, [&](size_t k) {
    Session session;
    for (int call = 0; call < 20; ++call)
      results[k] += (k ? second : first).run(random_inputs(graph), session)[0].bytes().text();
  });
  EXPECT_TRUE(results[0] == results[1]);
}

TEST(Executor, ObservesTheTopGraphOnly) {
  Graph graph;
  const Value flag = graph.add_input({DType::boolean, {}}), x = graph.add_input({DType::f32, {2}});
  const Value y = graph.add(If{one_op("f32[2]", "unary", "fn=exp"), one_op("f32[2]", "unary", "fn=neg")}, {flag, x});
  graph.set_outputs({linear(y, constant(graph, floats({1, 2}, {1, 10})))});
  Session session;
  std::vector<std::pair<Value, std::vector<double>>> seen;
  Executor(graph, 0, [&](Value value, const Tensor& tensor) {
    seen.emplace_back(value, tensor.values<double>());
  }).run({Tensor::of(DType::boolean, {}, Ints{0}), floats({2}, {1, 2})}, session);
  EXPECT_EQ(seen, (decltype(seen){{flag, {0}}, {x, {1, 2}}, {y, {-1, -2}}, {graph.outputs()[0], {-21}}}));
  EXPECT_FALSE(session.run_body);
}

}  // namespace
}  // namespace ptec::engine_testing
