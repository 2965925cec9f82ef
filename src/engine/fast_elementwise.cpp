#include <algorithm>
#include <utility>

#include "engine/fused_elementwise.h"
#include "ops/quantize.h"

namespace ptec::inline engine {
namespace {

struct Array {
  int slot, bytes;
  Shape sizes;  // Of the result's rank.
};

constexpr int max_operands = FusedElementwise::max_inputs;

// Neighbouring axes along which the same operands repeat are one axis, and the innermost is a row.
struct MergedAxes {
  MergedAxes(const Call& call, const std::vector<Array>& operands, const Array& result) {
    int64_t spans[max_operands];
    std::ranges::fill(spans, 1);
    int previous = -1;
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
  }

  // Whether operand k has the same row throughout the second axis, as a factor for each channel does.
  bool repeats_row(size_t k) const { return strides[k][0] == 1 && strides[k][1] == 0; }

  // How many rows to do at once. Starting on a short one takes longer than the row does.
  int64_t rows_at_once(size_t operands) const {
    constexpr int64_t run = 1024;
    for (size_t k = 0; k < operands; ++k)
      if (strides[k][0] == 0 && strides[k][1] != 0) return 1;
    return rank < 2 ? 1 : std::clamp<int64_t>(std::min(run / sizes[0], sizes[1] / 8), 1, run);
  }

  int64_t sizes[max_axes + 1] = {1}, strides[max_operands][max_axes + 1] = {};
  int rank = 0;
  int64_t count = 1;
};

void broadcast(const Call& call, const FusedElementwise& fused, const std::vector<Array>& operands,
               const Array& result) {
  const MergedAxes axes(call, operands, result);
  const int64_t width = axes.sizes[0], rows = axes.rows_at_once(operands.size()), copy_bytes = rows * width * 4;
  // Whole rows, if they go together. Copies of a repeated row then have to serve for many.
  const int64_t unit = rows == 1 ? 1 : std::min(32 * rows, axes.sizes[1]) * width;
  call.workers.parallel_ranges(
      divide_round_up(axes.count, unit), unit, [&](int64_t first_unit, int64_t end_unit, Workspace& workspace) {
        int64_t first = first_unit * unit, index[max_axes + 1] = {};
        for (int64_t axis = 0, rest = first; axis < axes.rank; rest /= axes.sizes[axis++])
          index[axis] = rest % axes.sizes[axis];
        auto* copies = workspace.operand.take<std::byte>(rows == 1 ? 0 : max_operands * copy_bytes);
        const std::byte* copied[max_operands] = {};
        FusedElementwise::Source sources[max_operands];
        for (const int64_t end = std::min(axes.count, end_unit * unit); first < end;) {
          for (size_t k = 0; k < operands.size(); ++k) {
            int64_t offset = 0;
            for (int axis = 0; axis < axes.rank; ++axis) offset += index[axis] * axes.strides[k][axis];
            const std::byte* place = call.at<std::byte>(operands[k].slot) + offset * operands[k].bytes;
            sources[k] = {place, axes.strides[k][0]};
            if (rows == 1 || !axes.repeats_row(k)) continue;
            const int64_t row_bytes = width * operands[k].bytes;
            if (std::exchange(copied[k], place) != place)
              call.kernels.copy_runs(place, 0, rows, row_bytes, copies + k * copy_bytes, row_bytes);
            sources[k].first = copies + k * copy_bytes;
          }
          const int64_t taken = rows == 1 ? 1 : std::min(rows, axes.sizes[1] - index[1]);
          const int64_t length = std::min(end - first, taken * width - index[0]);
          fused.run(call.kernels, sources, length, call.at<std::byte>(result.slot) + first * result.bytes);
          first += length;
          index[0] = 0;
          index[1] += taken - 1;
          for (int axis = 1; axis < axes.rank && ++index[axis] == axes.sizes[axis]; ++axis) index[axis] = 0;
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
