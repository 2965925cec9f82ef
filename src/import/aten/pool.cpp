// Pooling.
#include "ops/pool.h"

#include <algorithm>
#include <utility>

#include "import/call.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// The digit in a name such as max_pool2d.
int64_t spatial_rank(const Call& c) { return c.name()[c.name().find_first_of("123")] - '0'; }

Pool read_pool(Call& c, bool average) {
  const int64_t rank = spatial_rank(c);
  Pool op{average, c.integers("kernel_size", rank, 1)};
  const Ints padding = c.integers("padding", rank, 0);
  Window& w = op.window = {c.integers("stride").empty() ? op.size : c.integers("stride", rank, 1),
                           c.integers("dilation", rank, 1), padding, padding};
  w.check(with_rank(c.self(), rank + 2).type());
  if (!c.flag("ceil_mode", false)) return op;
  for (int64_t k = 0; k < rank; ++k) {
    // Room for one more window, as long as that starts inside the input.
    w.after[k] = std::min(padding[k] + w.stride[k], w.span(k, op.size[k]).value()) - 1;
    if (const Size extent = c.self().size(k - rank); extent.is_static())
      w.after[k] =
          max((w.positions(k, extent, op.size[k]) - 1) * w.stride[k] + w.span(k, op.size[k]) - extent - padding[k],
              padding[k])
              .value();
  }
  return op;
}

Value pooled(const Pool& op, Value x) {
  const Value y = add_op(op, {with_rank(x, op.window.rank() + 2)});
  return x.rank() == y.rank() ? y : squeeze(y, 0);
}

Value average_pool(Call& c) {
  Pool op = read_pool(c, true);
  Value x = c.self();
  if (!is_float(x.dtype()))
    throw Error("it is not supported on {}", x.dtype()).help("convert the input to float first");
  const bool divides = c.has("divisor_override");
  if (c.flag("count_include_pad", true) || divides) {
    // Padding that counts is written out. That of ceil_mode never counts, unless the divisor is fixed.
    Window& w = op.window;
    for (int64_t k = 0; k < w.rank(); ++k) {
      const int64_t after = divides ? w.after[k] : w.before[k];
      x = pad(x, k - w.rank(), std::exchange(w.before[k], 0), after);
      w.after[k] -= after;
    }
  }
  const Value y = pooled(op, x);
  return divides ? y * (static_cast<double>(product(op.size)) / c.real("divisor_override")) : y;
}

// The largest element of each window, and its position in the flattened image. `lines` has, for each spatial axis,
// the ascending positions that the windows read: [windows, taps], or with the input's leading axes before those.
Values largest_of(Value x, const Values& lines) {
  Graph& graph = x.graph();
  const int64_t rank = std::ssize(lines);
  Value positions = lines[0];
  Shape counts{positions.size(-2)};
  for (int64_t k = 1; k < rank; ++k) {
    const Value outer = unsqueeze(unsqueeze(positions * size_value(graph, x.size(k - rank)), -2), -1);
    positions = flatten(flatten(outer + unsqueeze(unsqueeze(lines[k], -2), -4), -2), -3, -2);
    counts.push_back(lines[k].size(-2));
  }
  const Value image = flatten(x, -rank);
  const Value windows = positions.rank() == 2 ? take(image, -1, positions)
                                              : reshape(gather(image, -1, flatten(positions, -2)), positions.shape());
  Value tap = arg_reduce(windows, -1, true);
  if (is_float(x.dtype())) {
    // Of equal numbers PyTorch takes the first, but of NaNs the last.
    const Value nans = where(is_nan(windows), cast(iota(graph, windows.size(-1)), DType::f32), 0);
    tap = maximum(tap, cast(reduce(Reduce::max, nans, {-1}), DType::i64));
  }
  const auto chosen = [&](Value all) { return unflatten(squeeze(gather(all, -1, tap), -1), -1, counts); };
  return {chosen(windows), chosen(expand(positions, windows.shape()))};
}

Values max_pool_with_indices(Call& c) {
  Graph& graph = c.graph();
  const Pool op = read_pool(c, false);
  const Window& w = op.window;
  const Value x = c.self(), y = pooled(op, x);
  const auto number = [&](const Size& n) { return size_value(graph, n); };
  Values lines;
  for (int64_t k = 0; k < w.rank(); ++k) {
    const Value start = unsqueeze(iota(graph, y.size(k - w.rank())) * number(w.stride[k]) - number(w.before[k]), 1);
    // A tap in the padding repeats the nearest one that is not.
    const Value gap = number(w.dilation[k]), end = number(x.size(k - w.rank()) - 1);
    const Value first = (maximum(0 - start, 0) + gap - 1) / gap, last = (end - start) / gap;
    lines.push_back(maximum(start + minimum(maximum(iota(graph, op.size[k]), first), last) * gap, 0));
  }
  return {y, largest_of(x, lines)[1]};
}

// The pool with the same windows as this adaptive one, if they are all alike.
std::optional<Pool> even_pool(Call& c, bool average) {
  c.ignore({"output_size"});
  const int64_t rank = spatial_rank(c);
  Pool op{.average = average, .window = {{}, Ints(rank, 1), Ints(rank), Ints(rank)}};
  for (int64_t axis = -rank; axis < 0; ++axis) {
    const Size extent = c.self().size(axis), count = c.result().size(axis);
    if (count == 0) return std::nullopt;
    const Size stride = extent / count, rest = extent - stride * count;
    // With one element left over, each window overlaps the next by one.
    if (!stride.is_static() || stride == 0 || (rest != 0 && rest != 1)) return std::nullopt;
    op.window.stride.push_back(stride.value());
    op.size.push_back((stride + rest).value());
  }
  return op;
}

// Along one axis: [windows, taps] positions from each window's start, enough for the longest, and [windows, 1] ends.
std::pair<Value, Value> adaptive_windows(Graph& graph, const Size& extent, const Size& count) {
  const Size divisor = max(count, 1);
  const Value scaled = unsqueeze(iota(graph, count), 1) * size_value(graph, extent), by = size_value(graph, divisor);
  return {scaled / by + iota(graph, min(ceil_div(extent, divisor) + 1, extent)),
          (scaled + size_value(graph, extent + divisor - 1)) / by};
}

Value adaptive_average_pool(Call& c) {
  const std::optional<Pool> even = even_pool(c, true);
  Value x = c.self();
  const int64_t rank = spatial_rank(c);
  if (product(c.result().shape, x.rank() - rank) == 1) return mean(x, range(-rank, 0));
  if (even) return pooled(*even, x);
  x = widen(x);
  for (int64_t axis = x.rank() - rank; axis < x.rank(); ++axis) {
    const Size extent = x.size(axis), count = c.result().size(axis);
    if (count == extent) continue;
    const auto [positions, ends] = adaptive_windows(c.graph(), extent, count);
    // Taps past a window's end read a zero.
    const Value taps =
        take(pad(x, axis, 0, 1), axis, where(less(positions, ends), positions, size_value(c.graph(), extent)));
    x = sum(taps, {axis + 1}, false) / along(cast(ends - slice(positions, 1, 0, 1), x.dtype()), axis, x.rank());
  }
  return x;
}

Values adaptive_max_pool(Call& c) {
  const std::optional<Pool> even = even_pool(c, false);
  const Value x = c.self();
  const int64_t rank = spatial_rank(c);
  Values lines;
  for (int64_t axis = -rank; axis < 0; ++axis) {
    const auto [positions, ends] = adaptive_windows(c.graph(), x.size(axis), c.result().size(axis));
    lines.push_back(minimum(positions, ends - 1));
  }
  const Values found = largest_of(x, lines);
  if (even) return {pooled(*even, x), found[1]};
  // Without the search, which is dropped if nothing reads the positions.
  Value y = x;
  for (int64_t k = 0; k < rank; ++k) y = reduce(Reduce::max, take(y, k - rank, lines[k]), {k - rank}, false);
  return {y, found[1]};
}

// Each channel's windows start where its random samples say.
Values fractional_max_pool(Call& c) {
  Graph& graph = c.graph();
  const int64_t rank = spatial_rank(c);
  const Value x = c.self(), samples = widen(c.tensor("random_samples"));
  const Ints size = c.integers("kernel_size", rank, 1), counts = c.integers("output_size", rank, 1);
  Values lines;
  for (int64_t k = 0; k < rank; ++k) {
    // In 2-D, the first sample is for the width.
    const Value sample = slice(samples, -1, rank == 2 ? 1 - k : k, 1),
                index = cast(iota(graph, counts[k]), samples.dtype());
    const Value room = size_value(graph, x.size(k - rank) - size[k], samples.dtype());
    const auto last = static_cast<double>(counts[k] - 1);
    const Value step = room / std::max(last, 1.0);
    const Value start = where(less(index, last), floor((index + sample) * step) - floor(sample * step), room);
    const Value line = unsqueeze(cast(start, DType::i64), -1) + iota(graph, size[k]);
    lines.push_back(x.rank() == rank + 2 ? line : select(line, 0, 0));
  }
  return largest_of(x, lines);
}

Value max_unpool(Call& c) {
  c.ignore({"stride", "padding"});
  const Shape image = c.sizes("output_size");
  const int64_t rank = spatial_rank(c);
  const Value x = flatten(c.self(), -rank), blank = full(c.graph(), x.type().with_size(-1, product(image)), 0);
  return unflatten(scatter(blank, -1, flatten(c.tensor("indices"), -rank), x), -1, image);
}

const Importers pool_importers{
    {"max_pool1d max_pool2d max_pool3d", [](Call& c) { return pooled(read_pool(c, false), c.self()); }},
    {"max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices", max_pool_with_indices},
    {"avg_pool1d avg_pool2d avg_pool3d", average_pool},
    {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d",
     adaptive_average_pool},
    {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", adaptive_max_pool},
    {"fractional_max_pool2d fractional_max_pool3d", fractional_max_pool},
    {"max_unpool2d max_unpool3d", max_unpool},
};

}  // namespace
}  // namespace ptec::inline importing
