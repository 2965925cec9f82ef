// torch.nn.functional.interpolate. Its "area" mode is exported as adaptive pooling.
#include <algorithm>
#include <numbers>

#include "import/call.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

bool named(const Call& c, std::string_view part) { return c.name().find(part) != std::string_view::npos; }

// For each spatial axis, the distance between samples that a scale factor sets, or 0 if that is the sizes' ratio.
std::vector<double> read_steps(Call& c, const Shape& from, const Shape& to) {
  std::vector<double> steps = c.reals("scale_factors");
  constexpr Call::Name names[] = {"scales_d", "scales_h", "scales_w"};
  require(!to.empty() && to.size() <= 3 && from.size() == to.size(), "it takes one to three spatial axes");
  for (size_t k = steps.size(); k < to.size(); ++k)
    steps.push_back(c.real(to.size() == 1 ? "scales" : names[3 - to.size() + k], 0));
  for (size_t k = 0; k < to.size(); ++k) {
    const double scale = steps[k], parts = scale * 1024;
    const bool exact = parts == std::floor(parts) && std::abs(parts) < INT32_MAX &&
                       from[k] * static_cast<int64_t>(parts) == to[k] * 1024;
    steps[k] = scale <= 0 || exact || c.flag("align_corners", false) ? 0 : 1 / scale;
  }
  return steps;
}

// The weight at distance `t` of the triangle, the cubic or the Lanczos filter, which reach 1, 2 and 3 pixels.
Value filter_weight(Value t, int64_t reach) {
  if (reach == 1) return relu(1 - t);
  if (reach == 2) return where(less(t, 1), (t * 1.5 - 2.5) * t * t + 1, (((t - 5) * t + 8) * t - 4) * -0.5);
  const auto sinc = [](Value u) { return unary(Unary::sin, u * std::numbers::pi) / (u * std::numbers::pi); };
  return where(equal(t, 0), 1, sinc(t) * sinc(t / 3));
}

// When shrinking, the filter widens to cover all the pixels between samples.
Value antialiased(Value x, int64_t axis, const Size& size, int64_t reach, bool align_corners, double step) {
  Graph& graph = x.graph();
  const Size extent = x.size(axis);
  if (size == extent) return x;
  const auto number = [&](const Size& n) { return size_value(graph, n, x.dtype()); };
  const auto index = [&](const Size& n) { return cast(iota(graph, n), x.dtype()); };
  const Size above = align_corners ? (extent - 1) * min(size - 1, 1) : extent,
             below = align_corners ? max(size - 1, 1) : size;
  const Value ratio = step > 0 ? scalar(x, step) : number(above) / number(below), width = maximum(ratio, 1);
  const Size stride = step > 0 ? Size(static_cast<int64_t>(std::min(std::ceil(step), 1e9))) : ceil_div(above, below);
  const Value centre = unsqueeze((index(size) + 0.5) * ratio, 1), support = width * static_cast<double>(reach);
  const Value end = minimum(floor(centre + support + 0.5), number(extent));
  const Value at = relu(floor(centre - support + 0.5)) + index(min(max(stride, 1) * 2 * reach + 1, extent));
  const Value distance = abs(at - centre + 0.5) / width;
  Value weights = where(less(at, end) & less(distance, static_cast<double>(reach)), filter_weight(distance, reach), 0);
  const Value total = sum(weights, {1});
  weights = weights / where(equal(total, 0), 1, total);
  for (int64_t later = axis + 1; later < x.rank(); ++later) weights = unsqueeze(weights, -1);
  return sum(take(x, axis, relu(minimum(at, end - 1))) * weights, {axis + 1}, false);
}

Value interpolate(Call& c) {
  c.ignore({"output_size"});
  Value x = c.self();
  const Shape result = c.result().shape;
  require(x.rank() > 2 && result.size() > 2, "{} has no spatial axes", x.type());
  const Resize op{.mode = named(c, "exact")     ? Resize::nearest_exact
                          : named(c, "nearest") ? Resize::nearest
                          : named(c, "linear")  ? Resize::linear
                                                : Resize::cubic,
                  .sizes = {result.begin() + 2, result.end()},
                  .align_corners = c.flag("align_corners", false)};
  if (op.mode >= Resize::linear && !is_float(x.dtype()))
    throw Error("only the nearest modes are supported on {}", x.dtype()).help("convert the image to float first");
  const Shape from(x.shape().begin() + 2, x.shape().end());
  std::vector<double> steps = read_steps(c, from, op.sizes);
  // PyTorch ignores the factor where a linear resize keeps the size, or that of a small 2-D image keeps or doubles it.
  const bool small = op.mode == Resize::nearest && from.size() == 2 && (op.sizes[0] + op.sizes[1]).upper() <= 128;
  for (size_t k = 0; k < from.size(); ++k)
    if (((small || op.mode == Resize::linear) && op.sizes[k] == from[k]) || (small && op.sizes[k] == from[k] * 2))
      steps[k] = 0;
  const bool smooths = named(c, "_aa");
  if (!smooths && std::ranges::max(steps) == 0) return add_op(op, {x});
  if (op.mode >= Resize::linear) x = widen(x);
  const int64_t reach = named(c, "lanczos") ? 3 : op.mode == Resize::cubic ? 2 : 1;
  for (int64_t k = std::ssize(from); k-- > 0;)
    x = smooths ? antialiased(x, k + 2, op.sizes[k], reach, op.align_corners, steps[k])
                : resample_axis(x, k + 2, op.sizes[k], op.mode, op.align_corners, steps[k]);
  return x;
}

const Importers interpolate_importers{
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d "
     "_upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d "
     "_upsample_bilinear2d_aa _upsample_bicubic2d_aa _upsample_lanczos2d_aa",
     interpolate},
};

}  // namespace
}  // namespace ptec::inline importing
