#include "ops/pool.h"

#include <algorithm>

#include "ir/define_op.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// Pools the last two spatial axes and then the others, each time hiding the rest among the channels.
Value separated(const Pool& op, Value x) {
  const Window& w = op.window;
  const int64_t lead = w.rank() - 2;
  const auto part = [&](int64_t first, int64_t last) {
    return Pool{op.average, picked(op.size, range(first, last)), w.part(first, last)};
  };
  Shape shape = op.infer({x.type()}).shape;
  if (w.channels_last) {
    const Shape batch(x.shape().begin(), x.shape().begin() + 1 + lead);
    x = unflatten(add_op(part(lead, lead + 2), {flatten(x, 0, lead)}), 0, batch);
    return reshape(add_op(part(0, lead), {flatten(x, lead + 1)}), shape);
  }
  const Ints order = channels_last_order(x.rank());
  Pool moved = op;
  moved.window.channels_last = true;
  return permute(separated(moved, permute(x, order)), inverse(order));
}

Value with_padding_written_out(const Pool& op, Value x) {
  const Pool unpadded{op.average, op.size, op.window.unpadded()};
  if (!op.average) return add_op(unpadded, {op.window.pad(x, is_float(x.dtype()) ? -INFINITY : lowest(x.dtype()))});
  const Value ones = full(x.graph(), x.type().with_size(0, 1).with_size(op.window.channel_axis(), 1), 1);
  return add_op(unpadded, {op.window.pad(x, 0)}) / add_op(unpadded, {op.window.pad(ones, 0)});
}

}  // namespace

const OpInfo Pool::info = define_op<Pool>("pool");

void Pool::fields(Fields& f) {
  f("average", average);
  f("size", size);
  window.fields(f);
}

Type Pool::infer(const Types& in) const {
  expect_inputs(in, 1, 1);
  window.check(in[0]);
  if (average) expect_float(in[0]);
  require(size.size() == window.rank() && std::ranges::min(size) > 0, "a window of [{}] does not fit {}", join(size),
          in[0]);
  limits::window.check(std::ranges::max(size));
  Type out = in[0];
  for (int64_t k = 0; k < window.rank(); ++k)
    out.shape[window.spatial_axis(k)] = window.positions(k, in[0].size(window.spatial_axis(k)), size[k]);
  return out;
}

Tensor Pool::run(const Frame& f) const {
  const Tensor x = window.to_channels_last(f.in[0]);
  const Tensor out(x.dtype(), window.channels_last ? f.sizes() : picked(f.sizes(), channels_last_order(x.rank())));
  if (out.count() == 0) return f.allocate();
  const int64_t channels = x.size(-1);
  const std::vector<double> pixels = x.values<double>();
  std::vector<double> results(out.count(), average ? 0 : -INFINITY);
  double* result = results.data();
  Ints position(x.rank() - 1), tap(window.rank());
  do {
    double taps = 0;
    do {
      int64_t offset = position[0];
      for (int64_t k = 0; k < window.rank() && offset >= 0; ++k) {
        const int64_t at = position[k + 1] * window.stride[k] + tap[k] * window.dilation[k] - window.before[k];
        offset = at >= 0 && at < x.size(k + 1) ? offset * x.size(k + 1) + at : -1;
      }
      taps += offset >= 0;
      for (int64_t c = 0; c < channels && offset >= 0; ++c) {
        const double pixel = pixels[offset * channels + c];
        result[c] = average ? result[c] + pixel : pixel > result[c] || pixel != pixel ? pixel : result[c];
      }
    } while (next_index(tap, size));
    for (int64_t c = 0; c < channels && average; ++c) result[c] /= taps;
    result += channels;
  } while (next_index(position, out.sizes()));
  return window.from_channels_last(out.assign(results));
}

Value Pool::decompose(const Values& in) const {
  if (window.rank() > 2) return separated(*this, in[0]);
  if (window.rank() == 2) return window.padded() ? with_padding_written_out(*this, in[0]) : Value();
  const int64_t axis = window.spatial_axis(0);
  return squeeze(add_op(Pool{average, {1, size[0]}, window.raised()}, {unsqueeze(in[0], axis)}), axis);
}

}  // namespace ptec
