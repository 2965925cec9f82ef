// The steps that language models are made of.
#include "engine/engine_testing.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/rotary.h"
#include "ops/shape.h"
#include "ops/state.h"

namespace ptec::engine_testing {
namespace {

Tensor integers(const Ints& values) { return Tensor::of(DType::i64, {std::ssize(values)}, values); }
Value quantize_rows(Value x) { return add_op(RoundDynamic{}, {x}); }

TEST_P(FastPaths, FourBitLayersMultiplyIntegers) {
  for (const int64_t m : {1, 2, 3, 6, 13})
    for (const auto& [n, k, run] : {std::array<int64_t, 3>{5, 32, 32}, {41, 128, 64}, {300, 96, 0}}) {
      Graph graph;
      const Value x = quantize_rows(graph.add_input({DType::f32, {1, m, k}}));
      const Value gate = linear(x, weight(graph, {n, k}, 4, run), weight(graph, {n}));
      graph.set_outputs({unary(Unary::silu, gate) * linear(x, weight(graph, {n, k}, 4, 32))});
      compare(graph, random_inputs(graph));
    }
}

TEST_P(FastPaths, QuantizedRowsServeOtherReadersToo) {
  const auto build = [](Value x) {
    const Value quantized = quantize_rows(x);
    return linear(quantized, weight(x.graph(), {64, 64}, 4, 32)) + quantized;
  };
  with_graph({DType::f32, {7, 64}}, build, 2, [](const Graph& graph, const Tensors& in) { compare(graph, in); });
}

TEST_P(FastPaths, ARowDoesNotDependOnTheOthers) {
  for (const std::string kind : {"4-bit", "f32", "f16", "bf16"}) {
    Graph graph;
    const Value x = graph.add_input({DType::f32, {Size::symbol("m", 1, 9), 1088}});
    const Constant plain = random_weight({75, 1088}, 0.05);
    const Constant halves(plain.load().cast(kind == "f16" ? DType::f16 : DType::bf16));
    const Value w = kind == "4-bit" ? weight(graph, {75, 1088}, 4, 32)
                                    : graph.add(kind == "f32" ? plain : Constant::derive(Cast{DType::f32}, {halves}));
    graph.set_outputs({relu(linear(kind == "4-bit" ? quantize_rows(x) : x, w, weight(graph, {75})))});
    const Tensor rows = random_inputs(graph)[0];
    Session nine{{{"m", 9}}}, one{{{"m", 1}}};
    Executor executor(graph, 1);
    EXPECT_EQ(executor.run({rows.view({1, 1088}, 0, {1088, 1})}, one)[0].values<float>(),
              executor.run({rows}, nine)[0].view({75}, 0, {1}).values<float>())
        << kind;
  }
}

TEST_P(FastPaths, TablesStayNarrow) {
  Graph tied;
  const Value table = weight(tied, {64, 128}, 4, 32);
  tied.set_outputs({linear(quantize_rows(take(table, 0, tied.add_input({DType::i64, {3}}))), table)});
  compare(tied, {integers({63, 0, 17})});
  EXPECT_LT(Executor(tied).weight_bytes(), 64 * 128 * 3 / 4);

  Graph halves;
  const Constant stored(random_weight({256, 400}, 1).load().cast(DType::bf16));
  halves.set_outputs(
      {take(halves.add(Constant::derive(Cast{DType::f32}, {stored})), 0, halves.add_input({DType::i64, {2}}))});
  compare(halves, {integers({255, 3})}, 0, 0);
  EXPECT_EQ(Executor(halves).weight_bytes(), 256 * 400 * 2);
}

TEST_P(FastPaths, Rotary) {
  check("f32[2,3,5,22] f32[5,22] f32[5,22]", "rotary");
  const auto build = [](Value x) {
    const Value angles = weight(x.graph(), {1, 1, 5, 64});
    return add_op(Rotary{}, {transpose(x, 1, 2), angles, weight(x.graph(), {1, 1, 5, 64}, 8)});
  };
  with_graph({DType::f32, {1, 5, 3, 64}}, build, 1, [](const Graph& graph, const Tensors& in) { compare(graph, in); });
}

TEST_P(FastPaths, MasksFromPositions) {
  for (const std::string fn : {"add", "sub", "lt", "le"})
    for (const char* types : {"i64[1,1,37] i64[5,1]", "i64[5,1] i64[37]", "i64[3,9] i64[3,9]", "i64[4] i64[]"})
      check(types, "binary", "fn=" + fn);
  check("bool[5,37] bool[1,37]", "binary", "fn=bitwise_and");
}

TEST_P(FastPaths, AttentionOverPartOfAKvCache) {
  constexpr int64_t context = 600;
  for (const int64_t n : {1, 3, 70})
    for (const auto& [start, window, gaps] :
         {std::array<int64_t, 3>{0, context, 0}, {530, context, 0}, {401, 37, 0}, {300, 290, 1}, {5, 0, 0}}) {
      const Body graph = one_op(fmt::format("f32[1,{0},{1},12] f32[1,2,{2},12] f32[1,2,{2},{3}] bool[1,1,{1},{2}]",
                                            n == 70 ? 2 : 12, n, context, n == 1 ? 67 : 5),
                                "attention", "scale=0.7");
      Ints visible;
      for (int64_t at = start; at < start + n; ++at)
        for (int64_t key = 0; key < context; ++key)
          visible.push_back(key <= at && key > at - window && !(gaps && key % 7 == 0));
      Tensors inputs = random_inputs(*graph);
      inputs[3].assign(visible);
      compare(*graph, inputs);
    }
  check("f32[2,3,2,8] f32[1,1,300,8] f32[2,3,300,8] f32[3,1,300]", "attention", "scale=0.4");
  check("f32[2,4,8] f32[2,9,8] f32[2,9,8] bool[2,4,9]", "attention", "causal=true");
}

// Puts two rows into a KV cache, and returns the cache and one of its rows.
class KvCaches : public testing::Test {
 protected:
  static const Graph& build(Graph& graph, const Tensor& initial) {
    const Value at = graph.add_input({DType::i64, {2}}), rows = graph.add_input({DType::f32, {2, 3, 4}}),
                wanted = graph.add_input({DType::i64, {1}});
    const Value cache = put(graph.add(ReadState{"cache", Constant(initial)}), 1, at, transpose(rows, 0, 1));
    graph.set_outputs({cache, take(cache, 1, wanted)});
    graph.add_node(WriteState{"cache"}, {cache});
    return graph;
  }
  Tensors inputs(const Ints& at, int64_t wanted = 0) {
    return {integers(at), random_weight({2, 3, 4}, ++calls).load(), integers({wanted})};
  }
  // Also checks the call against the reference kernels.
  Tensors call(const Ints& at) {
    const Tensors in = inputs(at), actual = executor.run(in, session), expected = interpret(graph, in, reference);
    EXPECT_EQ(actual[0].values<float>(), expected[0].values<float>());
    EXPECT_EQ(session.state.at("cache").values<float>(), expected[0].values<float>());
    return actual;
  }

  const Tensor initial = random_weight({3, 6, 4}, 1).load();
  Graph graph;
  Executor executor{build(graph, initial), 1};
  Session session, reference;
  int calls = 0;
};

TEST_F(KvCaches, AreUpdatedInPlace) {
  const Tensor first = call({0, 1})[0], before = first.clone();
  const std::byte* place = session.state.at("cache").data();
  call({5, 1});
  EXPECT_EQ(session.state.at("cache").data(), place);
  EXPECT_EQ(first.values<float>(), before.values<float>());
  EXPECT_EQ(initial.values<float>(), random_weight({3, 6, 4}, 1).load().values<float>());
}

TEST_F(KvCaches, CanBeCopiedRestoredAndCleared) {
  call({0, 1});
  const auto copy = session.state, expected = reference.state;
  call({1, 2});
  EXPECT_EQ(copy.at("cache").values<float>(), expected.at("cache").values<float>());
  session.state = copy, reference.state = expected;
  call({3, 4});
  session.state.clear(), reference.state.clear();
  call({5, 4});
}

TEST_F(KvCaches, AreUnchangedByARefusedCall) {
  EXPECT_THROW(executor.run(inputs({0, 1}, 6), session), Error);
  call({2, 3});
  EXPECT_THROW(executor.run(inputs({0, 6}), session), Error);
  EXPECT_THROW(executor.run(inputs({2, 2}, 6), session), Error);
  call({4, 5});
}

}  // namespace
}  // namespace ptec::engine_testing
