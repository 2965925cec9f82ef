#include "passes/settle_order.h"

#include "graph_testing.h"
#include "ops/elementwise.h"

namespace ptec {
namespace {

// (x + x) - (x * x), with the product added first or second, and in a layer of its own or not. Gives whether the
// product ends up first.
bool product_leads(bool product_first, bool two_layers) {
  Graph graph;
  const Value x = graph.add_input({DType::f32, shape_of(Ints{4})});
  const Value first = product_first ? x * x : x + x;
  if (two_layers) graph.set_origin(Origin{});
  const Value second = product_first ? x + x : x * x;
  graph.set_outputs({product_first ? second - first : first - second});
  settle_order(graph);
  verify(graph);
  return graph.nodes()[0]->output() == (product_first ? first : second);
}

TEST(SettleOrder, GivesALayersPiecesOneOrder) {
  EXPECT_FALSE(product_leads(true, false));
  EXPECT_FALSE(product_leads(false, false));
}

TEST(SettleOrder, LeavesLayersInTheirs) { EXPECT_TRUE(product_leads(true, true)); }

}  // namespace
}  // namespace ptec
