#pragma once

#include <span>

#include "ir/tensor.h"

namespace ptec::inline quant {

// From here on, a number that both sides have exactly is a mask's filling, which would drown every error beside it.
constexpr double least_filling = 1e4;

// The signal-to-noise ratio, wherever ptec gives one: the energy of the exact values over that of the differences.
struct Noise {
  // A NaN or an infinity must be in the same places, or there is no end to the noise.
  void add(std::span<const double> exact, std::span<const double> actual);
  void add(const Tensor& exact, const Tensor& actual) { add(exact.values<double>(), actual.values<double>()); }
  // Indices and flags are right or wrong, so each counts as 1.
  void add_choices(const Tensor& exact, const Tensor& actual);
  double decibels() const;

  double signal = 0, noise = 0, largest_error = 0;
};

}  // namespace ptec::inline quant
