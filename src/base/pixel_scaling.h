#pragma once

#include <array>

namespace ptec {

// How a model wants red, green and blue: value = (byte / 255 - mean) / deviation.
struct PixelScaling {
  std::array<double, 3> mean{0, 0, 0}, deviation{1, 1, 1};
  bool operator==(const PixelScaling&) const = default;
};

// An input that a program takes as RGB bytes, channels last, and scales itself.
struct RgbInput {
  PixelScaling scaling;
  bool channels_first = true;  // As the export had it.
};

}  // namespace ptec
