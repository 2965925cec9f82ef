#include "passes/settle_order.h"

#include "graph_testing.h"
#include "ir/text.h"
#include "ops/elementwise.h"

namespace ptec {
namespace {

// (x + x) - (x * x), with the product added first or second, and in a layer of its own or not.
std::string settled(bool product_first, bool two_layers) {
  Graph graph;
  const Value x = graph.add_input({DType::f32, shape_of(Ints{4})});
  const Value first = product_first ? x * x : x + x;
  if (two_layers) graph.set_origin(Origin{});
  const Value second = product_first ? x + x : x * x;
  graph.set_outputs({product_first ? second - first : first - second});
  settle_order(graph);
  verify(graph);
  return op_names(graph);
}

TEST(SettleOrder, GivesALayersPiecesOneOrder) {
  EXPECT_EQ(settled(true, false), "add mul sub");
  EXPECT_EQ(settled(false, false), "add mul sub");
}

TEST(SettleOrder, LeavesLayersInTheirs) { EXPECT_EQ(settled(true, true), "mul add sub"); }

}  // namespace
}  // namespace ptec
