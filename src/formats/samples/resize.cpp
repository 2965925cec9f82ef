#include "formats/samples/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace ptec::picture {
namespace {

double radius_of(Filter filter) { return filter == Filter::bilinear ? 1 : filter == Filter::bicubic ? 2 : 3; }

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

double weight_at(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::bilinear) return 1 - x;
  if (filter == Filter::lanczos) return sinc(x) * sinc(x / 3);
  // Catmull-Rom.
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((-0.5 * x + 2.5) * x - 4) * x + 2;
}

// The neighbouring positions that one position of the result is made of.
struct Taps {
  int64_t first;
  std::vector<float> weights;
};

Taps taps_at(int64_t position, int64_t from, int64_t to, Filter filter) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double centre = (static_cast<double>(position) + 0.5) * step;
  if (filter == Filter::nearest) return {std::min(static_cast<int64_t>(centre), from - 1), {1}};
  // Shrinking widens the filter, so that every pixel counts.
  const double widening = std::max(step, 1.0), reach = radius_of(filter) * widening;
  Taps taps{std::max<int64_t>(std::llround(centre - reach), 0)};
  const int64_t end = std::min<int64_t>(std::llround(centre + reach), from);
  for (int64_t k = taps.first; k < end; ++k)
    taps.weights.push_back(static_cast<float>(weight_at(filter, (static_cast<double>(k) + 0.5 - centre) / widening)));
  const double total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
  for (float& weight : taps.weights) weight = static_cast<float>(weight / total);
  return taps;
}

uint8_t to_byte(float sum) { return static_cast<uint8_t>(std::clamp(sum + 0.5F, 0.0F, 255.0F)); }

Picture with_width(const Picture& from, int64_t width, Filter filter) {
  Picture to({from.extent.height, width}, from.channels);
  std::vector<Taps> columns;
  for (int64_t column = 0; column < width; ++column)
    columns.push_back(taps_at(column, from.extent.width, width, filter));
  for (int64_t row = 0; row < to.extent.height; ++row)
    for (int64_t column = 0; column < width; ++column) {
      const auto& [first, weights] = columns[column];
      const uint8_t* source = from.at(row, first);
      for (int c = 0; c < from.channels; ++c) {
        float sum = 0;
        for (size_t k = 0; k < weights.size(); ++k)
          sum += weights[k] * static_cast<float>(source[k * from.channels + c]);
        to.at(row, column)[c] = to_byte(sum);
      }
    }
  return to;
}

Picture with_height(const Picture& from, int64_t height, Filter filter) {
  Picture to({height, from.extent.width}, from.channels);
  std::vector<float> sums(from.extent.width * from.channels);
  for (int64_t row = 0; row < height; ++row) {
    const auto [first, weights] = taps_at(row, from.extent.height, height, filter);
    std::ranges::fill(sums, 0);
    for (int64_t k = 0; k < std::ssize(weights); ++k) {
      const uint8_t* source = from.at(first + k, 0);
      for (size_t x = 0; x < sums.size(); ++x) sums[x] += weights[k] * static_cast<float>(source[x]);
    }
    std::ranges::transform(sums, to.at(row, 0), to_byte);
  }
  return to;
}

}  // namespace

Picture resize(const Picture& from, Extent extent, Filter filter) {
  if (extent == from.extent) return from;
  check_extent(extent);
  // The order shows in the rounding. Pillow starts with the height only if that loses over twice as many pixels.
  const int64_t lost_rows = from.extent.height - extent.height, lost_columns = from.extent.width - extent.width;
  if (lost_rows > std::max<int64_t>(2 * lost_columns, 0))
    return with_width(with_height(from, extent.height, filter), extent.width, filter);
  return with_height(with_width(from, extent.width, filter), extent.height, filter);
}

}  // namespace ptec::picture
