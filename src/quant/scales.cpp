#include "quant/scales.h"

#include <bit>
#include <cmath>

#include "base/error.h"

namespace ptec::inline quant {
namespace {

// Each lane tries one scale, so no sum crosses lanes, and every CPU chooses alike.
using Four = float __attribute__((vector_size(16)));
using FourBits = uint32_t __attribute__((vector_size(16)));
constexpr int vectors = 4;
// The levels at which the largest weight is tried. A group's error is jagged in its scale, so its steps are fine. A
// long row has outliers that are worth clipping hard.
constexpr size_t longest_group = 128;
constexpr Four for_groups[vectors] = {
    {7, 6.3F, 6.5F, 6.7F}, {6.85F, 7.12F, 7.25F, 7.38F}, {7.5F, 7.65F, 7.8F, 8}, {8.2F, 8.45F, 8.75F, 9.2F}};
constexpr Four for_rows[vectors] = {
    {7, 7.25F, 7.5F, 7.75F}, {8, 8.3F, 8.6F, 9}, {9.5F, 10, 10.5F, 11}, {11.7F, 12.5F, 13.5F, 14.6F}};

Four nearest_bf16(Four x) { return reinterpret_cast<Four>((reinterpret_cast<FourBits>(x) + 0x8000) & 0xffff0000); }

}  // namespace

// Magnitudes are in the order of their bits, and a loop over integers is vectorized.
float largest_magnitude(std::span<const float> values) {
  int32_t largest = 0;
  for (const float x : values) largest = std::max(largest, std::bit_cast<int32_t>(x) & INT32_MAX);
  return std::bit_cast<float>(largest);
}

float choose_scale(std::span<const float> weights, const float* importance, float reach, Levels levels, bool as_bf16) {
  const float largest = std::max(largest_magnitude(weights), std::abs(reach));
  require(std::isfinite(largest), "its weights are not all finite");
  if (largest < 1e-20F) return 0x1p-20F;
  if (levels.max >= 127) return as_bf16 ? nearest_bf16(Four{largest / levels.max})[0] : largest / levels.max;

  // There is one more level below zero than above.
  float highest = std::abs(reach);
  for (const float w : weights) highest = std::max(highest, w);
  const float extent = std::max(highest, largest * levels.max / -levels.min), unit = 1 / extent;
  const Four low = Four{} + levels.min, high = Four{} + levels.max;
  float best = 0, least = INFINITY;
  for (const Four& tried : weights.size() <= longest_group ? for_groups : for_rows) {
    const Four exact = extent / tried, scales = as_bf16 ? nearest_bf16(exact) : exact, inverses = 1 / scales;
    Four errors{};
    for (size_t k = 0; k < weights.size(); ++k) {
      const Four x = weights[k] * inverses, raised = x > low ? x : low;
      const Four clamped = raised < high ? raised : high;
      const Four miss = x - (clamped + Levels::rounder - Levels::rounder);
      errors += miss * miss * importance[k];
    }
    errors *= (scales * unit) * (scales * unit);
    for (int lane = 0; lane < 4; ++lane)
      if (errors[lane] < least || best == 0) {
        least = errors[lane];
        best = scales[lane];
      }
  }
  return best;
}

}  // namespace ptec::inline quant
