#include "backends/partition.h"

#include "backends/legalize.h"
#include "backends/portable/portable.h"
#include "backends/xnnpack/xnnpack.h"
#include "graph_testing.h"
#include "ir/text.h"

namespace ptec {
namespace {

// The names of the ops after `change`, once the numbers have been checked.
std::string after(bool (*change)(Graph&), std::string_view text) {
  const Body graph = parse_graph(text);
  change(*graph);
  verify(*graph);
  expect_same_results(*parse_graph(text), *graph);
  return op_names(*graph);
}
bool partitioning(Graph& graph) { return partition(graph, xnnpack::backend()); }
bool legalizing(Graph& graph) { return legalize_for(graph, xnnpack::backend(), portable::backend()); }

TEST(Partition, GathersNodesThatAreNotNeighbours) {
  EXPECT_EQ(after(partitioning,
                  "graph(%x: f32[9]): %a = unary(%x, fn=abs) %t = unary(%x, fn=atan) %b = binary(%a, %x, fn=add) "
                  "return %b, %t"),
            "unary partition");
}

TEST(Partition, NeverMakesACycle) {
  EXPECT_EQ(
      after(partitioning,
            "graph(%x: f32[9]): %a = unary(%x, fn=abs) %t = unary(%a, fn=atan) %b = binary(%a, %t, fn=add) return %b"),
      "partition unary partition");
}

TEST(Partition, LeavesAliasesAndTinyMovesOutside) {
  EXPECT_EQ(after(partitioning,
                  "graph(%x: f32[6]): %a = reshape(%x, shape=[2,3]) %b = softmax(%a, axis=1) %c = reshape(%b, "
                  "shape=[6]) return %c"),
            "reshape partition reshape");
  EXPECT_EQ(after(partitioning, "graph(%x: f32[2,3]): %a = permute(%x, order=[1,0]) return %a"), "permute");
}

TEST(Legalize, SplitsAnOpOnlyIfThatPays) {
  EXPECT_EQ(after(legalizing, "graph(%x: f32[9]): %a = unary(%x, fn=silu) return %a"), "unary binary");
  EXPECT_EQ(after(legalizing, "graph(%x: f64[9]): %a = unary(%x, fn=gelu) return %a"), "unary");
}

TEST(Legalize, MakesA1dConvolution2dAndChannelsLast) {
  EXPECT_EQ(after(legalizing, R"(graph(%x: f32[2,3,9]):
      %w = constant(value=f32[4,3,2] #1)
      %y = conv(%x, %w, stride=[2], dilation=[1], before=[1], after=[0])
      return %y)"),
            "permute reshape conv reshape permute");
}

}  // namespace
}  // namespace ptec
