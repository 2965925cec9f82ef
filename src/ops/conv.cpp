#include "ops/conv.h"

#include <algorithm>

#include "ir/define_op.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// The position in the flattened image that a tap reads for an output position, or -1 for padding.
int64_t source(const Conv& op, const Tensor& x, const Ints& position, const Ints& tap) {
  const Window& w = op.window;
  int64_t offset = position[0];
  for (int64_t k = 0; k < w.rank(); ++k) {
    const int64_t shift = tap[k] * w.dilation[k] - w.before[k];
    int64_t at = op.transposed ? position[k + 1] - shift : position[k + 1] * w.stride[k] + shift;
    if (op.transposed) at = at % w.stride[k] == 0 ? at / w.stride[k] : -1;
    if (at < 0 || at >= x.size(k + 1)) return -1;
    offset = offset * x.size(k + 1) + at;
  }
  return offset;
}

Value as_2d(Conv op, Values in) {
  const int64_t axis = op.window.spatial_axis(0);
  op.window = op.window.raised();
  if (op.transposed) op.extra.insert(op.extra.begin(), 0);
  for (const int k : {0, 1}) in[k] = unsqueeze(in[k], axis);
  return squeeze(add_op(op, in), axis);
}

// Spreads the input out by the stride, and slides the mirrored filter over it.
Value as_plain(Conv op, Values in) {
  Window& w = op.window;
  for (int64_t k = 0; k < w.rank(); ++k) {
    const int64_t axis = w.spatial_axis(k), gap = w.stride[k] - 1;
    const Size reach = w.span(k, in[1].size(axis)) - 1;
    if (gap > 0) in[0] = flatten(pad(unsqueeze(in[0], axis + 1), axis + 1, 0, gap), axis, axis + 1);
    in[0] = pad(in[0], axis, reach - w.before[k], reach - w.after[k] + op.extra[k] - gap);
    in[1] = flip(in[1], axis);
    w.stride[k] = 1;
  }
  return add_op(Conv{w.unpadded(), op.groups}, in);
}

// A sum, over the filter's depth, of convolutions that treat the first spatial axis as part of the batch.
Value by_planes(const Conv& op, const Values& in) {
  const Window& w = op.window;
  const int64_t axis = w.spatial_axis(0);
  const Size depth = w.positions(0, in[0].size(axis), in[1].size(axis));
  const Value padded = move_axis(pad(in[0], axis, w.before[0], w.after[0]), axis, 1);
  limits::pieces.check(in[1].size(axis).value());
  Value total;
  for (int64_t tap = 0; tap < in[1].size(axis).value(); ++tap) {
    Values inputs{flatten(slice(padded, 1, tap * w.dilation[0], depth, w.stride[0]), 0, 1), select(in[1], axis, tap)};
    if (!total && in.size() == 3) inputs.push_back(in[2]);
    const Value plane = add_op(Conv{w.part(1, w.rank()), op.groups}, inputs);
    total = total ? total + plane : plane;
  }
  return move_axis(unflatten(total, 0, {in[0].size(0), depth}), 1, axis);
}

}  // namespace

const OpInfo Conv::info = define_op<Conv>("conv");

void Conv::fields(Fields& f) {
  window.fields(f);
  f("groups", groups);
  f("transposed", transposed);
  f("extra", extra);
}

Type Conv::infer(const Types& in) const {
  expect_inputs(in, 2, 3, 3);
  const Type &x = in[0], &filter = in[1];
  window.check(x);
  const int64_t channels = window.channel_axis();
  require(filter.rank() == x.rank() && groups >= 1 && may_equal(filter.size(0) % groups, 0) && filter.count() != 0 &&
              may_equal(filter.size(channels) * groups, x.size(channels)),
          "the filter {} does not fit {} in {}", filter, x, counted(groups, "group"));
  if (in.size() == 3)
    require(compatible(in[2], in[2].with(Shape{filter.size(0)})), "the bias {} does not fit the filter {}", in[2],
            filter);
  require(extra.size() == (transposed ? window.rank() : 0), "its output padding does not fit {}", x);
  Type out = x.with_size(channels, filter.size(0));
  for (int64_t k = 0; k < window.rank(); ++k) {
    const int64_t axis = window.spatial_axis(k);
    const Size &extent = x.size(axis), &taps = filter.size(axis);
    out.shape[axis] = transposed ? (extent - 1) * window.stride[k] + window.span(k, taps) - window.before[k] -
                                       window.after[k] + extra[k]
                                 : window.positions(k, extent, taps);
  }
  return out;
}

Tensor Conv::run(const Frame& f) const {
  const Tensor x = window.to_channels_last(f.in[0]), filter = window.to_channels_last(f.in[1]);
  const Tensor out(x.dtype(), window.channels_last ? f.sizes() : picked(f.sizes(), channels_last_order(x.rank())));
  if (out.count() == 0) return f.allocate();
  const int64_t outputs = filter.size(0), inputs = filter.size(-1), patch_size = filter.count() / outputs;
  const std::vector<double> pixels = x.values<double>(), weights = filter.values<double>(),
                            bias = f.in.size() == 3 ? f.in[2].values<double>() : std::vector<double>(outputs);
  std::vector<double> results, patch(patch_size);
  Ints position(x.rank() - 1), tap(window.rank()), sources;
  do {
    sources.clear();
    do sources.push_back(source(*this, x, position, tap));
    while (next_index(tap, std::span(filter.sizes()).subspan(1)));
    for (int64_t output = 0; output < outputs; ++output) {
      if (output % (outputs / groups) == 0)
        for (int64_t k = 0; k < patch_size; ++k) {
          const int64_t at = sources[k / inputs];
          patch[k] = at < 0 ? 0 : pixels[at * x.size(-1) + output / (outputs / groups) * inputs + k % inputs];
        }
      results.push_back(dot(patch.data(), &weights[output * patch_size], patch_size) + bias[output]);
    }
  } while (next_index(position, out.sizes()));
  return window.from_channels_last(out.assign(results));
}

Value Conv::decompose(const Values& in) const {
  if (window.rank() == 1) return as_2d(*this, in);
  if (transposed) return as_plain(*this, in);
  return window.rank() > 2 ? by_planes(*this, in) : Value();
}

Value swap_filter_channels(Value filter, int64_t groups) {
  return flatten(transpose(unflatten(filter, 0, {groups, filter.size(0) / groups}), 1, 2), 0, 1);
}

}  // namespace ptec
