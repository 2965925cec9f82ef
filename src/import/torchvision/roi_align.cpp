// A bin is the mean of a grid of bilinear samples, and both of those factor into rows and columns. So a region is two
// matrix products with the pixels that it touches. A loop takes one region at a time, as their sizes differ, and so
// that memory does not grow with their number.
#include "import/torchvision/shared.h"
#include "ops/control.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace ptec::inline importing {
namespace {

// One axis of the feature map.
struct PooledAxis {
  Size extent;
  int64_t bins;
  int64_t samples;  // For each bin. If not positive, about one for each pixel.
  bool aligned;
};

// The pixels that a region reads along an axis, and their weights as [bins, pixels].
struct BinWeights {
  Value positions, weights;
};

// The numbers of each bin's samples that can lie in the map, when they are between half a pixel and one apart.
// A region may be any amount larger than the map, but these are few.
Value samples_near_map(Call& c, const PooledAxis& axis, Value bin_starts, Value bin_size, Value per_bin) {
  Graph& graph = per_bin.graph();
  const Size most = axis.extent * 2 + 8, count = positive_data_size(c, most.upper());
  const Value limit = size_value(graph, most, per_bin.dtype());
  const Value wanted = where(greater(per_bin, 1), minimum(per_bin, limit), 1);
  graph.add_node(DefineSize{count}, {cast(reshape(wanted, {}), DType::i64)});
  const Value skipped = relu(floor((-1 - bin_starts) * per_bin / bin_size) - 1);
  return skipped + cast(iota(graph, count), per_bin.dtype());
}

BinWeights bin_weights(Call& c, const PooledAxis& axis, Value start, Value end) {
  Graph& graph = start.graph();
  const DType dtype = start.dtype();
  const auto numbers = [&](int64_t count) { return cast(iota(graph, count), dtype); };
  const Value length = axis.aligned ? end - start : maximum(end - start, 1);
  const Value bin_size = length / static_cast<double>(axis.bins);
  const Value bin_starts = start + unsqueeze(numbers(axis.bins), 1) * bin_size;
  const bool adapts = axis.samples <= 0;
  const Value per_bin = adapts ? unary(Unary::ceil, bin_size) : size_value(graph, axis.samples, dtype);
  const Value samples = adapts ? samples_near_map(c, axis, bin_starts, bin_size, per_bin) : numbers(axis.samples);
  const Value at = bin_starts + (samples + 0.5) * bin_size / per_bin;

  // A sample up to a pixel outside reads the edge. One beyond that counts as zero.
  const Value extent = size_value(graph, axis.extent, dtype);
  const Value counts = less(samples, per_bin) & greater_equal(at, -1) & less_equal(at, extent);
  const Value inside = where(counts, minimum(relu(at), extent - 1), 0), share = where(counts, 1 / per_bin, 0);
  const Value before = floor(inside), fraction = inside - before;
  const Value taps = cast(concat({before, minimum(before + 1, extent - 1)}, 1), DType::i64);
  const Value tap_weights = concat({(1 - fraction) * share, fraction * share}, 1);

  const Value weights = scatter(full(graph, {dtype, {axis.bins, axis.extent}}, 0), 1, taps, tap_weights, true);
  const Value untouched = full(graph, {DType::boolean, {axis.extent}}, 0);
  const Value positions =
      some_true_positions(c, put(untouched, 0, taps, scalar(untouched, 1)), taps.type().count().upper());
  return {positions, take(weights, 1, positions)};
}

// `region` is its picture's number and four corners. `pixels` has a row of channels for each pixel of each picture.
Value pooled_region(Call& c, Value region, Value pixels, const PooledAxis& down, const PooledAxis& across) {
  Graph& graph = region.graph();
  const Value corners = slice(region, 0, 1, 4) * c.real("spatial_scale") - (down.aligned ? 0.5 : 0);
  const auto corner = [&](int64_t k) { return slice(corners, 0, k, 1); };
  const BinWeights rows = bin_weights(c, down, corner(1), corner(3));
  const BinWeights columns = bin_weights(c, across, corner(0), corner(2));
  const Value picture = cast(slice(region, 0, 0, 1), DType::i64);
  const Value row_starts =
      (picture * size_value(graph, down.extent) + rows.positions) * size_value(graph, across.extent);
  const Value patch = take(pixels, 0, unsqueeze(row_starts, 1) + columns.positions);
  const Value bands = unflatten(matmul(rows.weights, flatten(patch, 1)), 1, {patch.size(1), patch.size(2)});
  return move_axis(matmul(columns.weights, bands), -1, 0);
}

Value roi_align(Call& c) {
  Graph& graph = c.graph();
  const Value given_map = c.tensor("input"), given_regions = c.tensor("rois");
  require(given_map.rank() == 4 && given_regions.rank() == 2 && given_regions.size(1) == 5,
          "the regions {} do not fit {}", given_regions.type(), given_map.type());
  keep_exact(graph, "it looks pixels up by coordinates, which must be exact");
  const Value map = widen(given_map), regions = cast(given_regions, map.dtype());
  const PooledAxis down{map.size(2), c.integer("pooled_height"), c.integer("sampling_ratio"), c.flag("aligned")};
  const PooledAxis across{map.size(3), c.integer("pooled_width"), down.samples, down.aligned};
  require(down.bins > 0 && across.bins > 0, "its output size must be positive");
  const Size& count = regions.size(0);
  const Value zeros = full(graph, {map.dtype(), {count, map.size(1), down.bins, across.bins}}, 0);
  c.ignore({"spatial_scale"});
  if (count == 0 || map.type().count() == 0) return zeros;

  const auto has_more = [&](const Values& in) { return less(in[0], size_value(in[0].graph(), count)); };
  const auto add_region = [&](const Values& in) {
    const Value next = in[0], pooled = pooled_region(c, take(in[2], 0, next), in[3], down, across);
    return Values{next + 1, put(in[1], 0, next, pooled)};
  };
  return add_loop({size_value(graph, 0), zeros, regions, flatten(move_axis(map, 1, -1), 0, 2)}, has_more,
                  add_region)[1];
}

const Importers roi_align_importers{{"torchvision.roi_align", roi_align}};

}  // namespace
}  // namespace ptec::inline importing
