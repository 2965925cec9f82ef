#include "passes/passes.h"

#include <random>

#include "graph_testing.h"
#include "ir/text.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// The names of the ops that optimizing leaves, once the numbers have been checked.
std::string optimized(std::string_view text) {
  const Body graph = parse_graph(text);
  Pipeline({.verify_each = true}).run(Stage::simplify, *graph);
  expect_same_results(*parse_graph(text), *graph);
  return op_names(*graph);
}

TEST(Simplify, ComposesPermutesInnerThenOuter) {
  expect_rewrite(simplify,
                 "graph(%x: f32[2,3,5]): %a = permute(%x, order=[1,0,2]) %b = permute(%a, order=[0,2,1]) return %b",
                 "graph(%x: f32[2,3,5]): %b = permute(%x, order=[1,2,0]) return %b");
}

TEST(Simplify, CancelsPermutesAcrossAReshape) {
  expect_rewrite(simplify, R"(graph(%x: f32[2,3,4,5]):
      %a = permute(%x, order=[0,3,1,2])
      %b = reshape(%a, shape=[2,5,12])
      %c = permute(%b, order=[0,2,1])
      return %c)",
                 "graph(%x: f32[2,3,4,5]): %c = reshape(%x, shape=[2,12,5]) return %c");
  expect_unchanged(simplify, R"(graph(%x: f32[2,3]):
      %a = permute(%x, order=[1,0])
      %b = reshape(%a, shape=[2,3])
      %c = permute(%b, order=[1,0])
      return %c)");
}

TEST(Simplify, MergesClampsEvenWhenTheyDoNotOverlap) {
  expect_rewrite(simplify, "graph(%x: f32[9]): %a = clamp(%x, min=-1, max=0) %b = clamp(%a, min=0.5) return %b",
                 "graph(%x: f32[9]): %b = clamp(%x, min=0.5, max=0.5) return %b");
}

TEST(Simplify, KeepsACastThatLosesSomething) {
  expect_unchanged(simplify, "graph(%x: f32[9]): %a = cast(%x, to=f16) %b = cast(%a, to=f32) return %b");
  expect_rewrite(simplify, "graph(%x: f16[9]): %a = cast(%x, to=f32) %b = cast(%a, to=f16) return %b",
                 "graph(%x: f16[9]): return %x");
}

TEST(Simplify, FoldsConstantsAndDropsDeadCodeButNotRandomOps) {
  expect_rewrite(
      simplify, "graph(%x: f32[2]): %i = iota(count=3) %s = binary(%i, %i, fn=mul) %dead = unary(%x, fn=neg) return %s",
      "graph(%x: f32[2]): %s = constant(value=i64[3] [0,1,4]) return %s");
  EXPECT_EQ(optimized("graph(): %a = random(shape=[3]) %b = random(shape=[3]) return %a, %b"), "random random");
}

TEST(ShareSubexpressions, SharesOnlyEqualOps) {
  EXPECT_EQ(
      optimized(
          "graph(%x: f32[9]): %a = elu(%x, alpha=1) %b = elu(%x, alpha=1) %c = elu(%x, alpha=2) return %a, %b, %c"),
      "elu elu");
}

TEST(MakeLinear, TakesAConstantOnEitherSideAndItsAddend) {
  const std::string head = "graph(%x: f32[2,4,4]): %w = constant(value=f32[4,4] #1) %b = constant(value=f32[4] #2) ";
  EXPECT_EQ(optimized(head + "%m = matmul(%x, %w) %y = binary(%m, %b, fn=add) return %y"), "linear");
  EXPECT_EQ(optimized(head + "%m = matmul(%w, %x) return %m"), "permute linear permute");
}

TEST(FoldAffine, FoldsABatchNormUnlessTheResultIsSharedOrTheAxisDiffers) {
  const auto layer = [](const char* shape, const char* results) {
    return optimized(fmt::format(R"(graph(%x: f32[1,2,4,4]):
        %w = constant(value=f32[4,2,1,1] #1)
        %c = conv(%x, %w, stride=[1,1], dilation=[1,1], before=[0,0], after=[0,0])
        %g = constant(value=f32[{}] #2)
        %m = binary(%c, %g, fn=mul)
        %y = binary(%m, %g, fn=sub)
        return {})",
                                 shape, results));
  };
  EXPECT_EQ(layer("4,1,1", "%y"), "conv");
  EXPECT_EQ(layer("4,1,1", "%y, %c"), "conv binary binary");
  EXPECT_EQ(layer("4", "%y"), "conv binary binary");
}

TEST(ChooseLayouts, CancelsThePermutesAroundARegion) {
  EXPECT_EQ(optimized(R"(graph(%x: f32[2,3,4,5], %y: f32[2,3,4,5]):
      %a = permute(%x, order=[0,3,1,2])
      %b = permute(%y, order=[0,3,1,2])
      %g = constant(value=f32[5,1,1] #1)
      %m = binary(%a, %g, fn=mul)
      %c = concat(%m, %b, axis=1)
      %r = permute(%c, order=[0,2,3,1])
      return %r)"),
            "binary concat");
}

TEST(ChooseLayouts, DoesNotTradeOnePermuteForTwo) {
  expect_unchanged(choose_layouts, R"(graph(%x: f32[3,4]):
      %a = permute(%x, order=[1,0])
      %b = unary(%a, fn=abs)
      %c = unary(%b, fn=neg)
      return %b, %c)");
}

TEST(Optimize, RandomGraphsOfMovesAndArithmeticKeepTheirResults) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 150; ++trial) {
    Graph graph;
    Values pool{graph.add_input({DType::f32, {2, 1, 6, 4}})};
    for (int step = 0; step < 9; ++step) {
      const Value x = pool[pool.size() - 1 - random() % std::min<size_t>(pool.size(), 2)];
      const int64_t axis = random() % x.rank(), size = x.size(axis).value();
      Ints order = range(0, x.rank());
      std::ranges::shuffle(order, random);
      pool.push_back([&] {
        switch (random() % 10) {
          case 0: return flatten(x, axis);
          case 1: return unflatten(x, axis, {2 - size % 2, size / (2 - size % 2)});
          case 2: return slice(x, axis, size / 2, size - size / 2);
          case 3: return concat({x, -x}, axis);
          case 4: return x - mean(x, {axis});
          case 5: return relu(x + 0);
          case 6: return pad(x, axis, 1, 0, 3);
          case 7: return expand(slice(x, axis, 0, 1), x.shape()) * cast(iota(graph, x.size(-1)), DType::f32);
          default: return permute(x, order);
        }
      }());
    }
    graph.set_outputs({pool.back(), pool[random() % pool.size()]});
    optimized(print(graph));
  }
}

}  // namespace
}  // namespace ptec
