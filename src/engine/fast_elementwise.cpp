#include <algorithm>

#include "engine/fused_elementwise.h"
#include "ops/quantize.h"

namespace ptec::inline engine {
namespace {

struct Array {
  int slot, bytes;
  Shape sizes;  // Of the result's rank.
};

// Neighbouring axes along which the same operands repeat are one axis, and the innermost is a row.
void broadcast(const Call& call, const FusedElementwise& fused, const std::vector<Array>& operands,
               const Array& result) {
  int64_t sizes[max_axes + 1] = {1}, strides[FusedElementwise::max_inputs][max_axes + 1] = {},
                           spans[FusedElementwise::max_inputs];
  std::ranges::fill(spans, 1);
  int rank = 0, previous = -1;
  int64_t count = 1;
  for (size_t axis = result.sizes.size(); axis-- > 0;) {
    const int64_t size = call(result.sizes[axis]);
    if (size == 1) continue;
    int moving = 0;
    for (size_t k = 0; k < operands.size(); ++k) moving |= (call(operands[k].sizes[axis]) != 1) << k;
    if (moving != previous) sizes[rank++] = 1;
    for (size_t k = 0; k < operands.size(); ++k) {
      if (!(moving >> k & 1)) continue;
      if (moving != previous) strides[k][rank - 1] = spans[k];
      spans[k] *= size;
    }
    sizes[rank - 1] *= size;
    count *= size;
    previous = moving;
  }
  call.workers.parallel_ranges(count, 1, [&](int64_t first, int64_t end, Workspace&) {
    int64_t index[max_axes + 1] = {};
    for (int64_t axis = 0, rest = first; axis < rank; rest /= sizes[axis++]) index[axis] = rest % sizes[axis];
    FusedElementwise::Source sources[FusedElementwise::max_inputs];
    while (first < end) {
      for (size_t k = 0; k < operands.size(); ++k) {
        int64_t offset = 0;
        for (int axis = 0; axis < rank; ++axis) offset += index[axis] * strides[k][axis];
        sources[k] = {call.at<std::byte>(operands[k].slot) + offset * operands[k].bytes, strides[k][0]};
      }
      const int64_t length = std::min(end - first, sizes[0] - index[0]);
      fused.run(call.kernels, sources, length, call.at<std::byte>(result.slot) + first * result.bytes);
      first += length;
      index[0] = 0;
      for (int axis = 1; axis < rank && ++index[axis] == sizes[axis]; ++axis) index[axis] = 0;
    }
  });
}

}  // namespace

FastStep fast_elementwise(const Node& node, Planner& planner) {
  if (!FusedElementwise::takes(node)) return {};
  const Value y = node.output();
  FusedElementwise fused(node);
  const auto is_whole = [&](Value x) { return x.shape() == y.shape(); };
  const auto layer = std::ranges::find_if(fused.inputs, [&](Value x) {
    return has_one_use(x) && is_whole(x) && is_fast_layer(x.producer()) &&
           (!x.uses()[0].node->as<Quantize>() || x.uses()[0].node == &node || has_one_use(x.uses()[0].node->output()));
  });
  if (layer != fused.inputs.end() &&
      std::ranges::all_of(fused.inputs, [&](Value x) { return is_whole(x) || x.type().count() == 1; })) {
    planner.main = &layer->producer();
    return layer_step(layer->producer(), fused, static_cast<int>(layer - fused.inputs.begin()), y, planner);
  }
  std::vector<Array> operands;
  for (const Value x : fused.inputs) {
    Shape& sizes =
        operands.emplace_back(Array{.slot = planner.read(x), .bytes = byte_size(x.dtype()), .sizes = x.shape()}).sizes;
    sizes.insert(sizes.begin(), y.rank() - x.rank(), 1);
  }
  return [fused, operands, result = Array{.slot = y.id(), .bytes = byte_size(y.dtype()), .sizes = y.shape()}](
             const Call& call) { broadcast(call, fused, operands, result); };
}

}  // namespace ptec::inline engine
