#include "backends/qnn/window_lowerings.h"

#include <algorithm>

#include "backends/qnn/builders.h"
#include "ops/conv.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec::qnn {
namespace {

// One axis at a time, as the largest of shifted slices.
Value dilated_max_pool(const ptec::Node& node, const Pool& op) {
  const Window& w = op.window;
  if (op.average || product(w.dilation) == 1 || w.padded()) return {};
  Value x = node.input();
  for (int64_t k = 0; k < w.rank(); ++k) {
    const int64_t axis = w.spatial_axis(k);
    Value largest;
    for (int64_t tap = 0; tap < op.size[k]; ++tap) {
      const Value shifted = slice(x, axis, tap * w.dilation[k], node.output().size(axis), w.stride[k]);
      largest = largest ? maximum(largest, shifted) : shifted;
    }
    x = largest;
  }
  return x;
}

// QNN's own average pool is wrong, or crashes, for many windows. The NPU does it as a convolution anyway.
Value average_as_conv(const ptec::Node& node, const Pool& op) {
  const Value x = node.input();
  if (!op.average || !x.type().is_static()) return {};
  const int64_t axis = op.window.channel_axis();
  Shape filter = shape_of(op.size);
  filter.insert(filter.begin(), x.size(axis));
  filter.insert(filter.begin() + axis, 1);
  const double share = 1.0 / static_cast<double>(product(op.size));
  const Value y = add_op(Conv{op.window, x.size(axis).value()}, {x, full(node.graph(), x.type().with(filter), share)});
  if (!op.window.padded()) return y;
  const Value inside = op.window.pad(full(node.graph(), x.type().with_size(0, 1).with_size(axis, 1), 1), 0);
  return y * (1 / add_op(Pool{true, op.size, op.window.unpadded()}, {inside}));
}

// Zeros between the groups. The NPU works on 32 channels at a time, so they cost nothing here.
Value without_groups(const ptec::Node& node, const Conv& op) {
  const int64_t axis = op.window.channel_axis();
  Values inputs = node.inputs();
  const Value filter = inputs[1];
  if (op.groups == 1 || op.transposed || !op.window.channels_last ||
      inputs[0].size(axis).upper() > most_ungrouped_channels)
    return {};
  const Size outputs = filter.size(0) / op.groups, &width = filter.size(axis);
  Values bands;
  for (int64_t group = 0; group < op.groups; ++group)
    bands.push_back(
        pad(slice(filter, 0, outputs * group, outputs), axis, width * group, width * (op.groups - 1 - group)));
  inputs[1] = concat(bands, 0);
  return add_op(Conv{op.window}, inputs);
}

// Some max pools pad with zeros. That is harmless after a ReLU; elsewhere, copies of the edges take their place.
Value max_pool_without_padding(const ptec::Node& node, const Pool& op) {
  const Window& w = op.window;
  Value x = node.input(), source = x;
  while (source.from<Permute>() || source.from<Reshape>()) source = source.producer().input();
  if (op.average || !w.padded() || product(w.dilation) > 1 || source.from<Dequantize>() ||
      (source.from<Clamp>() && source.from<Clamp>()->min >= 0))
    return {};
  for (int64_t k = 0; k < w.rank(); ++k) {
    const int64_t axis = w.spatial_axis(k);
    Values parts(w.before[k], slice(x, axis, 0, 1));
    parts.push_back(x);
    parts.insert(parts.end(), w.after[k], slice(x, axis, x.size(axis) - 1, 1));
    x = concat(parts, axis);
  }
  return add_op(Pool{false, op.size, w.unpadded()}, {x});
}

Value bias_apart(const ptec::Node& node, const Conv& op) {
  if (node.inputs().size() < 3 || node.input(2).constant()) return {};
  return add_op(op, {node.input(0), node.input(1)}) +
         along(node.input(2), op.window.channel_axis(), node.input().rank());
}

// The results whose windows lie wholly in the padding are the bias, so they are joined on afterwards.
Value without_empty_windows(const ptec::Node& node, const Conv& op) {
  if (op.transposed || !op.window.channels_last || !node.input().type().is_static()) return {};
  Conv inner = op;
  Window& w = inner.window;
  Values inputs = node.inputs();
  Shape leading(inputs[0].rank(), 0), trailing = leading;
  for (int64_t k = 0; k < w.rank(); ++k) {
    const int64_t axis = w.spatial_axis(k), span = w.span(k, inputs[1].size(axis)).value(),
                  extent = inputs[0].size(axis).value(), count = node.output().size(axis).value();
    if (std::max(w.before[k], w.after[k]) < span) continue;
    const int64_t first = std::max<int64_t>(ceil_div(w.before[k] - span + 1, w.stride[k]), 0),
                  end = std::min(ceil_div(w.before[k] + extent, w.stride[k]), count);
    if (first >= end) return {};
    // Where negative, the input is cropped.
    const int64_t before = w.before[k] - first * w.stride[k],
                  after = (end - 1) * w.stride[k] + span - w.before[k] - extent;
    inputs[0] = pad(inputs[0], axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
    w.before[k] = std::max<int64_t>(before, 0);
    w.after[k] = std::max<int64_t>(after, 0);
    leading[axis] = first;
    trailing[axis] = count - end;
  }
  if (w.before == op.window.before && w.after == op.window.after) return {};
  Value y = add_op(inner, inputs);
  if (inputs.size() < 3) return pad(y, leading, trailing);
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    const auto biases = [&](const Size& count) { return expand(inputs[2], y.type().with_size(axis, count).shape); };
    Values parts{y};
    if (leading[axis] != 0) parts.insert(parts.begin(), biases(leading[axis]));
    if (trailing[axis] != 0) parts.push_back(biases(trailing[axis]));
    y = concat(parts, axis);
  }
  return y;
}

// The other taps see only padding.
Value one_tap_across(const ptec::Node& node, const Conv& op) {
  Values inputs = node.inputs();
  if (!inputs[0].type().is_static()) return {};
  const std::optional<int64_t> k = axis_dilated_across(op, fixed(inputs[0].shape()), fixed(inputs[1].shape()));
  if (!k) return {};
  Conv narrow = op;
  Window& w = narrow.window;
  inputs[1] = slice(inputs[1], w.spatial_axis(*k), w.before[*k] / w.dilation[*k], 1);
  w.before[*k] = w.after[*k] = 0;
  w.dilation[*k] = 1;
  return add_op(narrow, inputs);
}

// What each tap sees is joined along the channels, which leaves a filter of one tap.
Value taps_as_channels(const ptec::Node& node, const Conv& op) {
  Values inputs = node.inputs();
  if (!inputs[0].type().is_static()) return {};
  const std::optional<int64_t> k = axis_dilated_along(op, fixed(inputs[0].shape()), fixed(inputs[1].shape()));
  if (!k) return {};
  Conv narrow = op;
  Window& w = narrow.window;
  const int64_t axis = w.spatial_axis(*k);
  const Value padded = pad(inputs[0], axis, w.before[*k], w.after[*k]);
  Values seen, taps;
  for (int64_t tap = 0; tap < inputs[1].size(axis).value(); ++tap) {
    seen.push_back(slice(padded, axis, tap * w.dilation[*k], node.output().size(axis), w.stride[*k]));
    taps.push_back(slice(inputs[1], axis, tap, 1));
  }
  inputs[0] = concat(seen, -1);
  inputs[1] = concat(taps, -1);
  w.before[*k] = w.after[*k] = 0;
  w.dilation[*k] = w.stride[*k] = 1;
  return add_op(narrow, inputs);
}

}  // namespace

std::vector<Rule> window_lowerings() {
  return {rule(average_as_conv),       rule(dilated_max_pool), rule(without_groups),  rule(bias_apart),
          rule(without_empty_windows), rule(one_tap_across),   rule(taps_as_channels)};
}

Rule max_pool_padding_rule() { return rule(max_pool_without_padding); }

}  // namespace ptec::qnn
