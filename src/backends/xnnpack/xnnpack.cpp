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

// It has no bf16 on most CPUs, and sums f16 inexactly.
Values in_f32(Node& node) {
  if (node.as<Reduce>()) return in_dtype(node, DType::f16, DType::f32);
  return node.as<Conv>() || node.as<Linear>() || node.as<MatMul>() ? in_dtype(node, DType::bf16, DType::f32) : Values{};
}

template <Runtime runtime>
void check(const Node& node) {
  const Runtime needed = plan(node).oldest_runtime();
  require(needed <= runtime, "XNNPACK takes it from ExecuTorch {} on", needed);
}

}  // namespace

const Backend& backend(Runtime runtime) {
  static const std::vector<Rule> lowerings{[](Node& node) { return in_layout(node, true); }, softmax_last,
                                           rule(depthwise_in_bands), in_f32};
  static const Backend older{"xnnpack", check<Runtime::v1_5>, lowerings, emit_delegate, &encoding_rules},
      newest{"xnnpack", check<Runtime::v1_6>, lowerings, emit_delegate, &encoding_rules};
  return runtime == Runtime::v1_5 ? older : newest;
}

}  // namespace ptec::xnnpack
