#include "backends/xnnpack/winograd.h"

#include <algorithm>
#include <cmath>

#include "ops/conv.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec::xnnpack {
namespace {

constexpr int64_t taps = 3;

using Matrix = std::vector<std::vector<double>>;

// The three transforms along one axis, by Toom and Cook's evaluation at these points and at infinity.
struct Transforms {
  explicit Transforms(int64_t tile) {
    // These lose a few times less than the usual 2 and -2 (Barabasz et al., 2020).
    std::vector<double> points{0, 1, -1, 0.5, -2};
    points.resize(tile + 1);
    of_output.resize(tile);
    for (const double point : points) {
      std::vector<double> others = points;
      std::erase(others, point);
      double at_point = 1;
      for (const double other : others) at_point *= point - other;
      of_input.push_back(with_roots(others));
      of_input.back().push_back(0);
      of_filter.push_back({1 / at_point, point / at_point, point * point / at_point});
      for (int64_t k = 0; k < tile; ++k) of_output[k].push_back(std::pow(point, k));
    }
    of_input.push_back(with_roots(points));
    of_filter.push_back({0, 0, 1});
    for (int64_t k = 0; k < tile; ++k) of_output[k].push_back(k == tile - 1 ? 1 : 0);
  }

  // The coefficients of the polynomial, from the constant up.
  static std::vector<double> with_roots(const std::vector<double>& roots) {
    std::vector<double> coefficients{1};
    for (const double root : roots) {
      coefficients.insert(coefficients.begin(), 0);
      for (size_t k = 0; k + 1 < coefficients.size(); ++k) coefficients[k] -= root * coefficients[k + 1];
    }
    return coefficients;
  }

  Matrix of_input, of_filter, of_output;
};

// The transform along both axes at once, as one matrix.
Tensor on_both_axes(const Matrix& one) {
  std::vector<double> all;
  for (const std::vector<double>& down : one)
    for (const std::vector<double>& across : one)
      for (const double a : down)
        for (const double b : across) all.push_back(a * b);
  const int64_t rows = std::ssize(one) * std::ssize(one);
  return Tensor::of(DType::f32, {rows, std::ssize(all) / rows}, all);
}

// [outputs, 3, 3, channels] to [points, outputs, channels].
Constant transformed_filter(const Constant& filter, const Tensor& transform) {
  const int64_t points = transform.size(0), outputs = filter.type().size(0).value(),
                channels = filter.type().size(3).value();
  const auto load = [=] {
    const Tensor plain = filter.load(), result(DType::f32, {points, outputs, channels});
    for (int64_t output = 0; output < outputs; ++output)
      for (int64_t point = 0; point < points; ++point) {
        const float* __restrict from = plain.data<float>() + output * taps * taps * channels,
                                *factors = transform.data<float>() + point * taps * taps;
        float* __restrict to = result.data<float>() + (point * outputs + output) * channels;
        std::fill_n(to, channels, 0.0F);
        for (int64_t tap = 0; tap < taps * taps; ++tap) {
          const float factor = factors[tap];
          for (int64_t k = 0; k < channels && factor != 0; ++k) to[k] += factor * from[tap * channels + k];
        }
      }
    return result;
  };
  return {
      {DType::f32, {points, outputs, channels}}, mix_hash(filter.hash(), hash_bytes(transform.bytes().span())), load};
}

// `x` has a place within a tile on `inner`, and the tiles on `outer`. Each tile gets the first two places of the next.
Value overlapped(Value x, int64_t inner, int64_t outer) {
  const Size tiles = x.size(outer) - 1;
  return concat({slice(x, outer, 0, tiles), slice(slice(x, inner, 0, taps - 1), outer, 1, tiles)}, inner);
}

// Of `x` [n, n, ...], along one of those axes and then the other. The matrix stays on the left: as a linear layer's
// weight, it would need transposes on both sides that cost more than the product.
Value transformed_by_axis(const Matrix& one, Value x) {
  std::vector<double> numbers;
  for (const std::vector<double>& row : one) numbers.insert(numbers.end(), row.begin(), row.end());
  const int64_t n = std::ssize(one);
  const Value matrix = constant(x.graph(), Tensor::of(DType::f32, {n, n}, numbers));
  const Value down = add_op(MatMul{}, {matrix, flatten(x, 1)});
  return add_op(MatMul{}, {matrix, reshape(down, {n, n, down.size(1) / n})});
}

}  // namespace

Value winograd(const Node& conv, int64_t tile) {
  const Window& window = conv.as<Conv>()->window;
  const Constant& filter = *conv.input(1).constant();
  if (filter.type().size(1) != taps || filter.type().size(2) != taps || window.stride != Ints{1, 1} ||
      window.dilation != Ints{1, 1})
    return {};
  const Ints in = fixed(conv.input().shape()), out = fixed(conv.output().shape());
  const int64_t batch = in[0], down = ceil_div(out[1], tile), across = ceil_div(out[2], tile);
  const Transforms transforms(tile);

  // One more tile on each axis holds the overlap of the last.
  Value x = pad(conv.input(), {0, window.before[0], window.before[1], 0},
                {0, (down + 1) * tile - in[1] - window.before[0], (across + 1) * tile - in[2] - window.before[1], 0});
  x = permute(reshape(x, {batch, down + 1, tile, across + 1, tile, in[3]}), {2, 4, 0, 1, 3, 5});
  x = transformed_by_axis(transforms.of_input, overlapped(overlapped(x, 1, 4), 0, 3));

  const Value weights = x.graph().add(transformed_filter(filter, on_both_axes(transforms.of_filter)));
  x = add_op(MatMul{true}, {reshape(x, {weights.size(0), batch * down * across, in[3]}), weights});

  // With so few rows, two small products would gain nothing.
  x = add_op(MatMul{}, {constant(x.graph(), on_both_axes(transforms.of_output)), flatten(x, 1)});
  x = reshape(x, {tile, tile, batch, down, across, out[3]});
  x = reshape(permute(x, {2, 3, 0, 4, 1, 5}), {batch, down * tile, across * tile, out[3]});
  for (const int64_t axis : {1, 2})
    if (x.size(axis) != out[axis]) x = slice(x, axis, 0, out[axis]);
  return conv.inputs().size() == 3 ? x + conv.input(2) : x;
}

}  // namespace ptec::xnnpack
