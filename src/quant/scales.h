// The search for the scale of one group of weights.
#pragma once

#include <algorithm>
#include <span>

namespace ptec::inline quant {

struct Levels {
  // A sum with this has no bits left for a fraction, so adding and subtracting it rounds to a whole number.
  static constexpr float rounder = 0x1.8p23F;
  float min, max;
  float nearest(float x) const { return std::min(max, std::max(min, x)) + rounder - rounder; }
};

// The largest magnitude, which is NaN if any is.
float largest_magnitude(std::span<const float> values);

// At 8 bits the largest weight, or `reach`, sets the scale. At 4, clipping a few can be worth it, so several scales are
// tried, and each weight's squared error counts by its `importance`.
float choose_scale(std::span<const float> weights, const float* importance, float reach, Levels levels, bool as_bf16);

}  // namespace ptec::inline quant
