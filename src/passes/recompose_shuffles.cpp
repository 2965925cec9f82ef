// reshape(permute(reshape(image))) -> shuffle(image), where they move the elements alike. That finds those that were
// written by hand as well as PyTorch's own, which are imported as those three.
#include "ops/shape.h"
#include "ops/shuffle.h"
#include "passes/passes.h"

namespace ptec::inline passes {
namespace {

Value as_shuffle(const Node& node, const Reshape&) {
  const Value moved = node.input(), y = node.output();
  if (!moved.from<Permute>() || !moved.producer().input().from<Reshape>()) return {};
  const Value split = moved.producer().input(), x = split.producer().input();
  if (x.rank() != 4 || y.rank() != 4 || !x.type().is_static() || !split.type().is_static() || x.type().count() == 0)
    return {};
  const Transposition found = simplest(fixed(split.shape()), moved.from<Permute>()->order);
  const auto ratio = [](Value a, Value b) { return a.size(2).value() / b.size(2).value(); };
  std::vector<Shuffle> candidates{{Shuffle::to_space, ratio(y, x)}, {Shuffle::to_depth, ratio(x, y)}};
  for (const int64_t groups : found.sizes) candidates.push_back({Shuffle::channels, groups});
  for (const Shuffle& op : candidates) {
    if (op.factor < 2) continue;
    const auto [sizes, order] = op.move(x.shape());
    if (product(sizes) == x.type().count() && simplest(fixed(sizes), order) == found &&
        op.infer({x.type()}) == y.type())
      return add_op(op, {x});
  }
  return {};
}

}  // namespace

bool recompose_shuffles(Graph& graph) { return rewrite(graph, {rule(as_shuffle)}); }

}  // namespace ptec::inline passes
