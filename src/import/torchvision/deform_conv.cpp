// A deformable convolution samples the picture at each tap, and is then a 1x1 convolution of those samples. That
// is an ordinary layer, which can be quantized and delegated, and into which a batch norm folds.
#include "import/torchvision/shared.h"
#include "ops/conv.h"
#include "ops/create.h"
#include "ops/elementwise.h"

namespace ptec::inline importing {
namespace {

// Zeros around the picture, enough for both pixels of a sample that is just outside.
constexpr int64_t zeros_before = 1, zeros_after = 2;

// Along one axis: the pixel of the padded picture that is ahead of each sample, and how far past it the sample is.
struct SamplePlaces {
  Value pixels, fractions;
};

// `offsets` is [batch, rows, columns, tap rows, tap columns, offset groups], and `axis` is 0 for rows or 1 for columns.
SamplePlaces sample_places(Call& c, Value offsets, int64_t axis, const Size& extent) {
  Graph& graph = c.graph();
  const auto setting = [&](std::string_view name) {
    return size_value(graph, c.integer(fmt::format("{}_{}", name, axis == 0 ? 'h' : 'w')));
  };
  const auto numbers = [&](int64_t k) { return along(iota(graph, offsets.size(k)), k, offsets.rank()); };
  const Value regular =
      numbers(axis + 1) * setting("stride") - setting("pad") + numbers(axis + 3) * setting("dilation");
  const Value at = flatten(cast(regular, offsets.dtype()) + offsets, 3, 4);
  const Value near = minimum(maximum(at, -1), size_value(graph, extent, at.dtype())), before = floor(near);
  // A NaN may become any integer.
  const Value pixels = minimum(maximum(cast(before, DType::i64), -1), size_value(graph, extent));
  return {pixels + zeros_before, near - before};
}

// As [batch, rows, columns, taps, channels].
Value deformed_samples(Call& c, Value x, Value offsets, Value mask, const Size& tap_rows, const Size& tap_columns) {
  Graph& graph = c.graph();
  const int64_t groups = c.integer("offset_groups");
  const Size taps = tap_rows * tap_columns;
  require(groups > 0 && x.size(1) % groups == 0 && offsets.size(1) == taps * groups * 2,
          "the offsets {} do not fit {} and its filter", offsets.type(), x.type());
  const Value pairs = unflatten(offsets, 1, {taps * groups, 2});
  const auto places_along = [&](int64_t axis) {
    const Value own = unflatten(select(pairs, 2, axis), 1, {groups, tap_rows, tap_columns});
    return sample_places(c, permute(own, {0, 4, 5, 2, 3, 1}), axis, x.size(axis + 2));
  };
  const SamplePlaces down = places_along(0), across = places_along(1);

  const Value padded = pad(move_axis(x, 1, -1), {0, zeros_before, zeros_before, 0}, {0, zeros_after, zeros_after, 0});
  const Size &height = padded.size(1), &width = padded.size(2);
  const Value table = reshape(padded, {x.size(0) * height * width * groups, x.size(1) / groups});
  const auto number = [&](const Size& n) { return size_value(graph, n); };
  const Value row = along(iota(graph, x.size(0)), 0, 5) * number(height) + down.pixels;
  const Value first = (row * number(width) + across.pixels) * number(groups) + iota(graph, groups);
  const Value gate = mask ? permute(unflatten(mask, 1, {groups, taps}), {0, 3, 4, 2, 1}) : scalar(x, 1);
  Value total;
  for (const int below : {0, 1}) {
    const Value row_weight = gate * (below ? down.fractions : 1 - down.fractions);
    for (const int right : {0, 1}) {
      const Value weight = row_weight * (right ? across.fractions : 1 - across.fractions);
      const Value part = take(table, 0, first + number((width * below + right) * groups)) * unsqueeze(weight, -1);
      total = total ? total + part : part;
    }
  }
  return flatten(total, -2);
}

Value deform_conv(Call& c) {
  Graph& graph = c.graph();
  const Value x = c.tensor("input"), filter = c.tensor("weight"), bias = c.tensor("bias"), offsets = c.tensor("offset");
  c.ignore({"mask"});  // It is a placeholder unless it is used.
  const Value mask = c.flag("use_mask") ? c.tensor("mask") : Value();
  const int64_t groups = c.integer("groups");
  require(x.rank() == 4 && filter.rank() == 4 && offsets.rank() == 4 && (!mask || mask.rank() == 4) &&
              x.size(1) == filter.size(1) * groups,
          "the filter {} does not fit {}", filter.type(), x.type());

  const Origin layer = graph.origin();
  keep_exact(graph, "it looks pixels up by coordinates, which must be exact");
  const Value samples =
      deformed_samples(c, widen(x), widen(offsets), mask ? widen(mask) : mask, filter.size(2), filter.size(3));
  const Value by_group = flatten(transpose(unflatten(samples, -1, {groups, filter.size(1)}), 3, 4), 3);
  graph.set_origin(layer);

  const Value pointwise = reshape(move_axis(filter, 1, -1), {filter.size(0), product(filter.shape(), 1), 1, 1});
  const Window one_pixel{.stride = {1, 1}, .dilation = {1, 1}, .before = {0, 0}, .after = {0, 0}};
  return add_op(Conv{one_pixel, groups}, {move_axis(cast(by_group, x.dtype()), -1, 1), pointwise, bias});
}

const Importers deform_conv_importers{{"torchvision.deform_conv2d", deform_conv}};

}  // namespace
}  // namespace ptec::inline importing
