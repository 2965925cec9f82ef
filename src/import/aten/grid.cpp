// Sampling an image at points that a tensor gives.
#include "import/call.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// As PyTorch numbers them.
enum Mode : uint8_t { bilinear, nearest, bicubic };
enum Padding : uint8_t { zeros, border, reflection };

// The pixels that each point reads along one axis, and their weights, both as [batch, points, taps].
struct Taps {
  Value positions, weights;
};

// `at` is [batch, points, 1], and runs from -1 to 1 across the image.
Taps taps_along(Value at, const Size& extent, int64_t mode, int64_t padding, bool align_corners) {
  const auto number = [&](const Size& n) { return size_value(at.graph(), n, at.dtype()); };
  const auto padded = [&](Value x) {
    if (padding == reflection) {
      const double margin = align_corners ? 0 : 0.5;
      const Value period = number(align_corners ? max(extent - 1, 1) * 2 : extent * 2);
      const Value phase = binary(Binary::fmod, abs(x + margin), period);
      x = minimum(phase, period - phase) - margin;
    }
    return padding == zeros ? x : minimum(relu(x), number(extent - 1));
  };
  at = align_corners ? (at + 1) * (number(extent - 1) / 2) : (at + 1) * (number(extent) / 2) - 0.5;
  if (mode != bicubic) at = padded(at);
  if (mode == nearest) return {unary(Unary::round, at), scalar(at, 1)};
  const Value left = floor(at), fraction = at - left;
  if (mode == bilinear) return {concat({left, left + 1}, -1), concat({1 - fraction, fraction}, -1)};
  return {padded(concat({left - 1, left, left + 1, left + 2}, -1)), concat(cubic_weights(fraction), -1)};
}

// Looks up all the channels of all the taps at once. A tap outside the image reads an extra pixel of zeros.
Value grid_sample(Call& c) {
  Graph& graph = c.graph();
  const Value x = widen(c.tensor("input")), grid = c.tensor("grid", x.dtype());
  const int64_t rank = x.rank() - 2, mode = c.integer("interpolation_mode"), padding = c.integer("padding_mode");
  require(rank >= 1 && grid.rank() == x.rank(), "the grid {} does not fit {}", grid.type(), x.type());
  require(mode >= 0 && mode <= bicubic && padding >= 0 && padding <= reflection, "its mode is not supported");
  const Value points = flatten(grid, 1, -2);
  const auto paired = [](Value a, Binary::Fn fn, Value b) {
    return flatten(binary(fn, unsqueeze(a, -1), unsqueeze(b, -2)), -2);
  };
  Value offsets = along(iota(graph, x.size(0)), 0, 3), inside, weights;
  for (int64_t k = 0; k < rank; ++k) {
    const Size& extent = x.size(k + 2);
    const Taps taps = taps_along(slice(points, -1, rank - 1 - k, 1), extent, mode, padding, c.flag("align_corners"));
    const Value fits = greater_equal(taps.positions, 0) & less(taps.positions, size_value(graph, extent, x.dtype()));
    offsets =
        paired(offsets * size_value(graph, extent), Binary::add, cast(where(fits, taps.positions, 0), DType::i64));
    inside = k == 0 ? fits : paired(inside, Binary::bitwise_and, fits);
    if (mode != nearest) weights = k == 0 ? taps.weights : paired(weights, Binary::mul, taps.weights);
  }
  const Value pixels = flatten(move_axis(x, 1, -1), 0, -2);
  const Value read = take(pad(pixels, 0, 0, 1), 0, where(inside, offsets, size_value(graph, pixels.size(0))));
  const Value mixed = weights ? sum(read * unsqueeze(weights, -1), {2}, false) : squeeze(read, 2);
  return unflatten(transpose(mixed, 1, 2), 2, {grid.shape().begin() + 1, grid.shape().end() - 1});
}

Value affine_grid(Call& c) {
  Graph& graph = c.graph();
  const Value theta = widen(c.tensor("theta"));
  const Shape size = c.sizes("size");
  require(size.size() > 2, "its size has no spatial axes");
  const Shape image(size.begin() + 2, size.end());
  const int64_t rank = std::ssize(image);
  const auto number = [&](const Size& n) { return size_value(graph, n, theta.dtype()); };
  Values coordinates;
  for (int64_t k = rank; k-- > 0;) {
    const Value steps = cast(iota(graph, image[k]), theta.dtype()) * 2 - number(image[k] - 1);
    const Value line = steps / number(c.flag("align_corners") ? max(image[k] - 1, 1) : image[k]);
    coordinates.push_back(flatten(expand(along(line, k, rank), image)));
  }
  coordinates.push_back(full(graph, coordinates[0].type(), 1));
  return unflatten(transpose(matmul(theta, stack(coordinates, 0)), 1, 2), 1, image);
}

const Importers grid_importers{
    {"grid_sampler grid_sampler_2d grid_sampler_3d _grid_sampler_2d_cpu_fallback", grid_sample},
    {"affine_grid_generator", affine_grid},
};

}  // namespace
}  // namespace ptec::inline importing
