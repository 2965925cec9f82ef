#include "graph_testing.h"
#include "ir/interpret.h"
#include "ir/text.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {
namespace {

using testing::HasSubstr;

TEST(Text, PrintsWhatItParsed) {
  const std::string text = R"(symbol n in [1, 8]
graph(%0: f32[2*n+1,3], %1: bool[], %2: i8[4]{-8..7 scale 0.5 zero 1}):
  %3 = constant(value=f32[3] [1,-inf,0.25])
  %4 = binary(%0, %3, fn=add) : f32[2*n+1,3]
  %5 = if(%1, %4, then={graph(%0: f32[2*n+1,3]):
    return %0
  }, otherwise={graph(%0: f32[2*n+1,3]):
    %1 = unary(%0, fn=neg) : f32[2*n+1,3]
    return %1
  }, sizes=[]) : f32[2*n+1,3]
  write_state(%3, name="a\"b")
  return %5, %2
)";
  EXPECT_EQ(print(*parse_graph(text)), text);
}

TEST(Text, RefusesWithTheLine) {
  EXPECT_EQ(refusal_of([] { parse_graph("graph(%x: f32[2,3]):\n %y = reshape(%x, shape=[5])\n return %y"); }),
            "line 2: f32[2,3] cannot be reshaped to [5]");
  EXPECT_THAT(refusal_of([] { parse_graph("graph(%x: f32[2]): %y = unary(%x, fun=abs) return %y"); }),
              HasSubstr("no attribute fun"));
}

TEST(Verify, FindsAUseBeforeItsDefinition) {
  const Body graph = parse_graph("graph(%x: f32[2]): %a = unary(%x, fn=abs) %b = unary(%a, fn=neg) return %b");
  verify(*graph);
  graph->move_to_end(*graph->nodes()[0]);
  EXPECT_THROW(verify(*graph), Bug);
}

TEST(Rewrite, CarriesTheOriginOn) {
  Graph graph;
  graph.set_origin(Origin{"block.act", "aten.silu.default", "net.py:3"});
  graph.set_outputs({unary(Unary::silu, graph.add_input({DType::f32, {4}}))});
  graph.set_origin(Origin{});
  rewrite(graph, {[](Node& node) { return node.op().decompose(node.inputs()); }});
  EXPECT_EQ(op_names(graph), "unary binary");
  for (const Node* node : graph.nodes())
    EXPECT_EQ(to_string(node->origin()), "aten.silu.default in block.act (net.py:3)");
}

TEST(Rewrite, ReportsRulesThatNeverEnd) {
  const Body graph = parse_graph("graph(%x: f32[2]): %a = unary(%x, fn=abs) return %a");
  EXPECT_THROW(rewrite(*graph, {[](Node& node) { return Values{add_op(node.op(), node.inputs())}; }}), Bug);
}

TEST(Constant, ALargeRecipeIsLazyAndGivesTheSameRowByRow) {
  const Ints sizes{300, 40, 9};
  const Tensor weights = Tensor::of(DType::f32, sizes, range(0, product(sizes))),
               gains = Tensor::of(DType::f32, {300, 1, 1}, range(0, 300));
  int loads = 0;
  const Constant source({DType::f32, shape_of(sizes)}, 1, [&] { return ++loads, weights; });
  const Constant result =
      Constant::derive(Permute{{0, 2, 1}}, {Constant::derive(Binary{Binary::mul}, {source, Constant(gains)})});
  EXPECT_EQ(loads, 0);
  Session session;
  const Tensor scaled = Binary{Binary::mul}.run({{weights, gains}, {source.type()}, session});
  EXPECT_EQ(result.load().values<float>(), scaled.permuted({0, 2, 1}).values<float>());
  EXPECT_EQ(loads, 1);
}

TEST(BindSizes, NamesTheInputTheAxisAndBothSizes) {
  const Size n = Size::symbol("n", 1, 8);
  const auto bind = [&](const Ints& a, const Ints& b) {
    return refusal_of([&] {
      bind_sizes({{DType::f32, {n, 3}}, {DType::f32, {n + 1}}}, {{DType::f32, a}, {DType::f32, b}}, {"a", "b"});
    });
  };
  EXPECT_EQ(bind({4, 3}, {5}), "nothing was refused");
  EXPECT_THAT(bind({9, 3}, {10}), HasSubstr("axis 0 of input a has size 9, but the model takes at most 8"));
  EXPECT_THAT(bind({4, 2}, {5}), HasSubstr("axis 1 of input a has size 2, but the model takes 3"));
  EXPECT_THAT(bind({4, 3}, {4}), HasSubstr("axis 0 of input b has size 4, but the model takes 5"));
}

}  // namespace
}  // namespace ptec
