#include "engine/fast_path.h"
#include "ops/norm.h"
#include "ops/reduce.h"

namespace ptec {
namespace {

// Calls `kernel` on each lane of `x`, made contiguous, for `width` results that take the lane's place.
Tensor map_lanes(const Machine& machine, const Frame& f, const Lanes& lanes, int64_t width,
                 const std::function<void(const float*, float*)>& kernel) {
  const Tensor x = machine.transposed(f.in[0], lanes.size, lanes.inner, {lanes.count(), lanes.size}), y = f.allocate();
  machine.runs(lanes.count(), lanes.size, [&](int64_t first, int64_t end) {
    for (int64_t k = first; k < end; ++k) kernel(x.data<float>() + k * lanes.size, y.data<float>() + k * width);
  });
  return machine.transposed(y, lanes.inner, width, y.sizes());
}

Tensor add_up(const Machine& machine, const Reduce& op, const Frame& f) {
  Ints sizes = f.in[0].sizes();
  for (size_t k = 1; k < op.axes.size(); ++k) {
    sizes[op.axes[0]] *= sizes[op.axes[k]];
    sizes[op.axes[k]] = 1;
  }
  const Lanes lanes(sizes, op.axes[0]);
  const double divisor = op.fn == Reduce::mean ? static_cast<double>(lanes.size) : 1;
  return map_lanes(machine, f, lanes, 1, [&](const float* x, float* y) {
    *y = static_cast<float>(machine.kernels.sum(x, lanes.size) / divisor);
  });
}

}  // namespace

FastPath fast_reduction(const Node& node, const Machine& machine) {
  if (const auto* op = node.as<Softmax>())
    return {[&machine, op](const Frame& f) {
      const Lanes lanes(f.in[0].sizes(), op->axis);
      return map_lanes(machine, f, lanes, lanes.size,
                       [&](const float* x, float* y) { machine.kernels.softmax(x, lanes.size, op->log, y); });
    }};
  if (const auto* op = node.as<Norm>())
    return {[&machine, op](const Frame& f) {
      const Lanes lanes(f.in[0].sizes(), f.in[0].rank() - 1);
      return map_lanes(machine, f, lanes, lanes.size, [&](const float* x, float* y) {
        machine.kernels.norm(x, lanes.size, op->centered, op->epsilon, optional_input(f, 1), optional_input(f, 2), y);
      });
    }};
  // Only neighbouring axes make one lane.
  if (const auto* op = node.as<Reduce>(); op && (op->fn == Reduce::sum || op->fn == Reduce::mean) &&
                                          op->axes.back() - op->axes[0] + 1 == std::ssize(op->axes))
    return {[&machine, op](const Frame& f) { return add_up(machine, *op, f); }};
  return {};
}

}  // namespace ptec
