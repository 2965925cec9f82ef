// The search for the scale of one group of weights.
#pragma once

#include <algorithm>
#include <span>

namespace ptec {

struct Levels {
  float min, max;
  float nearest(float x) const { return std::min(max, std::max(min, x)) + 0x1.8p23F - 0x1.8p23F; }
};

// The largest magnitude, which is NaN if any is.
float largest_magnitude(std::span<const float> values);

// At 8 bits the largest weight, or `reach`, sets the scale. At 4, clipping a few can be worth it, so several scales are
// tried, and each weight's squared error counts by its `importance`.
float choose_scale(std::span<const float> weights, const float* importance, float reach, Levels levels, bool as_bf16);

}  // namespace ptec
