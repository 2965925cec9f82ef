#include "engine/transposed_conv.h"

#include <algorithm>

#include "engine/packed_weights.h"
#include "ir/interpret.h"
#include "ops/create.h"
#include "ops/index.h"
#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec::inline engine {
namespace {

// From [outputs, height, width, inputs] to [phases * outputs, fewer taps, fewer taps, inputs].
Value phase_filters(Value filter, const Ints& strides) {
  for (int64_t k = 2; k-- > 0;) {
    const int64_t axis = k + 1, size = filter.size(axis).value(), taps = ceil_div(size, strides[k]);
    filter = flip(unflatten(pad(filter, axis, 0, taps * strides[k] - size), axis, {taps, strides[k]}), axis);
  }
  return flatten(permute(filter, {2, 4, 0, 1, 3, 5}), 0, 2);
}

// The same on the integers of a filter that has these scales for its outputs.
Constant quantized_phase_filters(const Constant& integers, const std::vector<float>& scales, const Ints& strides) {
  Graph graph;
  graph.set_outputs({phase_filters(graph.add_input({DType::i8, integers.type().shape}), strides)});
  Session session;
  const Tensor levels = interpret(graph, {integers.load()}, session)[0];
  Encoding e{.min = integers.type().encoding->min, .max = integers.type().encoding->max, .block = levels.sizes()};
  e.block[0] = 1;
  for (int64_t phase = 0; phase < product(strides); ++phase)
    e.scales.insert(e.scales.end(), scales.begin(), scales.end());
  e.zero_points.resize(e.scales.size());
  return dequantized(Constant(levels), e);
}

}  // namespace

bool has_phases(const Conv& op) { return op.transposed && op.groups == 1 && product(op.window.dilation) == 1; }

Value transposed_by_phases(const Node& node, const Conv& op) {
  const Window& w = op.window;
  const auto is_constant = [](Value x) { return x.constant() != nullptr; };
  if (!has_phases(op) || w.rank() != 2 || !w.channels_last || node.input().type().count().lower() == 0 ||
      !std::all_of(node.inputs().begin() + 1, node.inputs().end(), is_constant))
    return {};
  const Value filter = node.input(1);
  Window plain{.stride = {1, 1}, .dilation = {1, 1}, .channels_last = true};
  for (int64_t k = 0; k < 2; ++k) {
    const int64_t size = filter.size(k + 1).value();
    plain.before.push_back(ceil_div(size, w.stride[k]) - 1);
    plain.after.push_back(std::max<int64_t>(ceil_div(size - w.after[k] + op.extra[k], w.stride[k]) - 1, 0));
  }
  Values inputs = node.inputs();
  const std::optional<std::vector<float>> scales = row_scales(*filter.constant());
  inputs[1] = scales ? node.graph().add(quantized_phase_filters(*quantized_source(filter), *scales, w.stride))
                     : phase_filters(filter, w.stride);
  if (inputs.size() == 3) inputs[2] = concat(Values(product(w.stride), inputs[2]), 0);
  const Value phases = unflatten(add_op(Conv{plain}, inputs), 3, {w.stride[0], w.stride[1], filter.size(0)});
  Value y = flatten(flatten(permute(phases, {0, 1, 3, 2, 4, 5}), 3, 4), 1, 2);
  for (int64_t k = 0; k < 2; ++k) y = slice(y, k + 1, w.before[k], node.output().size(k + 1));
  return y;
}

}  // namespace ptec::inline engine
