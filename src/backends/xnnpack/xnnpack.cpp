// The backend, and the forms into which it brings ops that it will not take as they are.
#include "backends/xnnpack/xnnpack.h"

#include "backends/xnnpack/payload.h"
#include "backends/xnnpack/plan.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "passes/lowerings.h"

namespace ptec::xnnpack {
namespace {

// A sum of convolutions with bands of the filter.
Value depthwise_in_bands(const Node& node, const Conv& op) {
  const Value filter = node.input(1);
  if (op.transposed || op.window.rank() != 2 || !op.window.channels_last || !filter.constant() || op.groups == 1 ||
      filter.size(0) != op.groups || filter.size(3) != 1 || product(filter.shape(), 1).value() <= most_depthwise_taps)
    return {};
  const int64_t k = filter.size(2).value() > most_depthwise_taps ? 1 : 0, axis = k + 1,
                taps = filter.size(axis).value();
  const int64_t band = k == 1 ? most_depthwise_taps : most_depthwise_taps / filter.size(2).value();
  Value total;
  for (int64_t first = 0; first < taps; first += band) {
    const int64_t count = std::min(band, taps - first), dilation = op.window.dilation[k];
    // What is left of the padding, or if negative, what is cropped.
    const int64_t before = op.window.before[k] - first * dilation,
                  after = op.window.after[k] - (taps - first - count) * dilation;
    Conv part = op;
    part.window.before[k] = part.window.after[k] = 0;
    const Value x = pad(node.input(), axis, before, after);
    Values inputs{x, slice(filter, axis, first, count)};
    if (!total && node.inputs().size() == 3) inputs.push_back(node.input(2));
    total = total ? total + add_op(part, inputs) : add_op(part, inputs);
  }
  return total;
}

// It has no bf16 on most CPUs.
Values in_f32(Node& node) {
  return node.as<Conv>() || node.as<Linear>() || node.as<MatMul>() ? in_dtype(node, DType::bf16, DType::f32) : Values{};
}

size_t constant_arguments(const Node& node) {
  // These two may multiply by a constant of their own.
  return std::ranges::count_if(node.inputs(), &Value::constant) + (node.as<Reduce>() || node.as<Expand>() ? 1 : 0);
}

Backend backend_for(Runtime runtime) {
  const auto check = [runtime](const Node& node) {
    const Runtime needed = plan(node).oldest_runtime();
    require(needed <= runtime, "XNNPACK takes it from ExecuTorch {} on", needed);
  };
  return {
      .name = "xnnpack",
      .check = check,
      .lowerings = {[](Node& node) { return in_layout(node, true); }, softmax_last, rule(depthwise_in_bands), in_f32},
      .emit = emit_delegate,
      .encodings = &encoding_rules,
      .constant_arguments = constant_arguments};
}

}  // namespace

const Backend& backend(Runtime runtime) {
  static const std::vector<Backend> backends = [] {
    std::vector<Backend> all;
    for (int minor = 0; minor <= static_cast<int>(newest_runtime); ++minor)
      all.push_back(backend_for(static_cast<Runtime>(minor)));
    return all;
  }();
  return backends[static_cast<int>(runtime)];
}

}  // namespace ptec::xnnpack
