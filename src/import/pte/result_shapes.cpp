#include <algorithm>

#include "import/pte/calls.h"

namespace ptec::inline importing {
namespace {

using Shapes = std::vector<Shape>;

// A position as Python's slices take it, whatever its sign.
Size position(const Size& given, const Size& extent) {
  return min(max(given + extent * min(max(-given, 0), 1), 0), extent);
}

Shape with_size(Call& c, const Size& size) {
  return c.self().type().with_size(c.axis("dim", c.self().rank()), size).shape;
}

Shape without(Shape shape, const Ints& axes) {
  for (size_t k = axes.size(); k-- > 0;) shape.erase(shape.begin() + axes[k]);
  return shape;
}

Shape reduced(Call& c) {
  Shape shape = c.self().shape();
  const Ints axes = c.axes("dim", c.self().rank());
  for (const int64_t axis : axes) shape[axis] = 1;
  return c.flag("keepdim", false) ? shape : without(shape, axes);
}

Shape expanded(Call& c) {
  Shape shape = c.sizes("size");
  for (int64_t back = 1; back <= std::min<int64_t>(c.self().rank(), std::ssize(shape)); ++back)
    if (shape.end()[-back] == -1) shape.end()[-back] = c.self().size(-back);
  return shape;
}

Shape sliced(Call& c) {
  const Size extent = c.self().size(c.axis("dim", c.self().rank())), end = c.size("end", extent);
  const Size length =
      (end.lower() >= extent.upper() ? extent : position(end, extent)) - position(c.size("start", 0), extent);
  return with_size(c, ceil_div(max(length, 0), c.integer("step")));
}

Shape squeezed(Call& c) {
  Ints axes = c.axes("dim", c.self().rank());
  std::erase_if(axes, [&](int64_t axis) { return c.self().size(axis) != 1; });
  return without(c.self().shape(), axes);
}

Shape unsqueezed(Call& c) {
  Shape shape = c.self().shape();
  shape.insert(shape.begin() + c.axis("dim", c.self().rank() + 1), 1);
  return shape;
}

Shape repeated(Call& c) {
  Shape shape = c.sizes("repeats");
  for (int64_t back = 1; back <= std::min<int64_t>(c.self().rank(), std::ssize(shape)); ++back)
    shape.end()[-back] = shape.end()[-back] * c.self().size(-back);
  return shape;
}

Shape resampled(Call& c) {
  Shape shape = c.self().shape(), sizes = c.sizes("output_size");
  const std::vector<double> factors = sizes.empty() ? c.reals("scale_factors") : std::vector<double>{};
  require(shape.size() >= 2 && sizes.size() + factors.size() == 2, "it needs two sizes");
  for (const int k : {0, 1})
    shape.end()[k - 2] =
        sizes.empty() ? static_cast<int64_t>(static_cast<double>(shape.end()[k - 2].value()) * factors[k]) : sizes[k];
  return shape;
}

Shape shuffled(Call& c) {
  const bool up = c.has("upscale_factor");
  const int64_t factor = c.integer(up ? "upscale_factor" : "downscale_factor");
  Type type = c.self().type();
  type = type.with_size(-3, up ? type.size(-3) / factor / factor : type.size(-3) * factor * factor);
  for (const int axis : {-2, -1}) type = type.with_size(axis, up ? type.size(axis) * factor : type.size(axis) / factor);
  return type.shape;
}

Shape counted_range(Call& c) {
  const auto whole = [&](const char* name) { return !c.has(name) || !c.raw(name)->as<double>(); };
  if (whole("start") && whole("end") && whole("step"))
    return {ceil_div(c.size("end") - c.size("start", 0), c.size("step", 1))};
  return {static_cast<int64_t>(std::ceil((c.real("end") - c.real("start", 0)) / c.real("step", 1)))};
}

Shape diagonal(Call& c) {
  const int64_t a = c.axis("dim1", c.self().rank()), b = c.axis("dim2", c.self().rank()), offset = c.integer("offset");
  require(a != b, "its axes are the same");
  Shape shape = without(c.self().shape(), {std::min(a, b), std::max(a, b)});
  shape.push_back(
      max(min(c.self().size(a) + std::min<int64_t>(offset, 0), c.self().size(b) - std::max<int64_t>(offset, 0)), 0));
  return shape;
}

Shape unfolded(Call& c) {
  const int64_t axis = c.axis("dimension", c.self().rank());
  Shape shape = c.self().type().with_size(axis, (c.self().size(axis) - c.size("size")) / c.size("step") + 1).shape;
  shape.push_back(c.size("size"));
  return shape;
}

const std::pair<std::string_view, Shape (*)(Call&)> rules[] = {
    {"alias_copy detach_copy lift_fresh_copy full_like fill copy scatter scatter_add index_put masked_scatter roll "
     "cummin bucketize",
     [](Call& c) { return c.self().shape(); }},
    {"ones zeros rand randn empty full as_strided_copy", [](Call& c) { return c.sizes("size"); }},
    {"amax amin any argmax argmin max min mean prod sum var var_mean", reduced},
    {"upsample_bilinear2d upsample_nearest2d _upsample_bicubic2d_aa _upsample_bilinear2d_aa _adaptive_avg_pool2d",
     resampled},
    {"pixel_shuffle pixel_unshuffle", shuffled},
    {"view_copy", [](Call& c) { return resolve_shape(c.sizes("size"), c.self()); }},
    {"narrow_copy", [](Call& c) { return with_size(c, c.size("length")); }},
    {"index_select", [](Call& c) { return with_size(c, c.tensor("index").type().count()); }},
    {"topk", [](Call& c) { return with_size(c, c.size("k")); }},
    {"gather", [](Call& c) { return c.tensor("index").shape(); }},
    {"unbind_copy", [](Call& c) { return without(c.self().shape(), c.axes("dim", c.self().rank())); }},
    {"choose_qparams_per_token_asymmetric", [](Call& c) { return c.self().type().with_size(-1, 1).shape; }},
    {"expand_copy", expanded},
    {"slice_copy", sliced},
    {"squeeze_copy", squeezed},
    {"unsqueeze_copy", unsqueezed},
    {"repeat", repeated},
    {"arange", counted_range},
    {"diagonal_copy", diagonal},
    {"unfold_copy", unfolded},
};

}  // namespace

Shapes result_shapes(std::string_view name, Call& c, size_t count) {
  for (const auto& [names, rule] : rules)
    if (std::ranges::count(split(names, ' '), name)) return Shapes(count, rule(c));
  Shapes shapes;
  for (const Size& size : c.sizes("split_sizes")) shapes.push_back(with_size(c, size));
  for (int64_t k = 0; name == "split_copy" && k < static_cast<int64_t>(count); ++k)
    shapes.push_back(with_size(
        c, min(c.size("split_size"), c.self().size(c.axis("dim", c.self().rank())) - c.size("split_size") * k)));
  return shapes;
}

}  // namespace ptec::inline importing
