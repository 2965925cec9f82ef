#include "passes/resize_late.h"

#include "ir/pass.h"
#include "ops/conv.h"
#include "ops/resize.h"
#include "passes/work.h"

namespace ptec::inline passes {
namespace {

// A resize's weights add up to 1, so even the bias passes through it.
Value convolve_first(const Node& node, const Conv& op) {
  const Value large = node.input();
  const Resize* resize = large.from<Resize>();
  const Window& w = op.window;
  if (!resize || large.uses().size() != 1 || resize->channels_last != w.channels_last || op.transposed || w.padded() ||
      w.stride != Ints(w.rank(), 1) || std::ssize(resize->sizes) != w.rank())
    return {};
  for (int64_t k = 0; k < w.rank(); ++k)
    if (node.input(1).size(w.spatial_axis(k)) != 1) return {};
  const Value small = large.producer().input();
  if (element_count(small) >= element_count(large) || element_count(node.output()) > element_count(large)) return {};
  Values inputs = node.inputs();
  inputs[0] = small;
  const Value convolved = add_op(op, inputs);
  node.graph().set_origin(large.producer());
  return add_op(*resize, {convolved});
}

}  // namespace

bool resize_late(Graph& graph) { return rewrite(graph, {rule(convolve_first)}); }

}  // namespace ptec::inline passes
