// Bilinear resizing of a channels-last image. Each row of the result is interpolated along a blend of two of the
// input's.
#include <algorithm>

#include "engine/step.h"
#include "ops/resize.h"

namespace ptec::inline engine {
namespace {

// Positions are rounded as in resample_axis().
kernels::Neighbours neighbours_of(int64_t index, int64_t in, int64_t out, bool align_corners) {
  const auto real = [](int64_t n) { return static_cast<float>(n); };
  const float centre = align_corners ? real(index) * (real(in - 1) / real(std::max<int64_t>(out - 1, 1)))
                                     : std::max((real(index) + 0.5F) * (real(in) / real(out)) - 0.5F, 0.0F);
  const auto left = static_cast<int64_t>(centre);
  return {.first = std::min(left, in - 1), .second = std::min(left + 1, in - 1), .weight = centre - real(left)};
}

}  // namespace

FastStep fast_resize(const Node& node, Planner& planner) {
  const auto* op = node.as<Resize>();
  if (!op || op->mode != Resize::linear || !op->channels_last || op->sizes.size() != 2 || !is_f32(node.input()) ||
      node.input().type().count().lower() <= 0)
    return {};
  return [op = *op, shape = node.input().shape(), in = planner.read(node.input()),
          out = node.output().id()](const Call& call) {
    const int64_t height = call(shape[1]), width = call(shape[2]), channels = call(shape[3]), line = width * channels;
    const int64_t rows = call(op.sizes[0]), columns = call(op.sizes[1]);
    auto* across = call.workers.index.take<kernels::Neighbours>(columns);
    for (int64_t j = 0; j < columns; ++j) across[j] = neighbours_of(j, width, columns, op.align_corners);
    call.workers.parallel_ranges(
        call(shape[0]) * rows, columns * channels, [&](int64_t row, int64_t end, Workspace& workspace) {
          for (float* blend = workspace.operand.take(line); row < end; ++row) {
            const float* image = call.at(in) + row / rows * height * line;
            const kernels::Neighbours down = neighbours_of(row % rows, height, rows, op.align_corners);
            // An axis that keeps its size is left as it is, infinities too.
            if (rows != height) call.kernels.interpolate(image, &down, 1, line, blend);
            const float* source = rows != height ? blend : image + row % rows * line;
            float* y = call.at(out) + row * columns * channels;
            if (columns != width)
              call.kernels.interpolate(source, across, columns, channels, y);
            else
              std::copy_n(source, line, y);
          }
        });
  };
}

}  // namespace ptec::inline engine
