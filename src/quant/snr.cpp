#include "quant/snr.h"

#include <algorithm>
#include <cmath>

namespace ptec::inline quant {

void Noise::add(std::span<const double> exact, std::span<const double> actual) {
  if (exact.size() != actual.size()) noise = largest_error = INFINITY;
  for (size_t k = 0; k < std::min(exact.size(), actual.size()); ++k) {
    const double wanted = exact[k], got = actual[k];
    if ((got == wanted && std::abs(wanted) >= least_filling) || (std::isnan(got) && std::isnan(wanted))) continue;
    const double error = std::isfinite(got) && std::isfinite(wanted) ? std::abs(got - wanted) : INFINITY;
    signal += std::isfinite(wanted) ? wanted * wanted : 0;
    noise += error * error;
    largest_error = std::max(largest_error, error);
  }
}

void Noise::add_choices(const Tensor& exact, const Tensor& actual) {
  const Ints a = exact.values<int64_t>(), b = actual.values<int64_t>();
  signal += static_cast<double>(a.size());
  if (a.size() != b.size()) noise = INFINITY;
  for (size_t k = 0; k < std::min(a.size(), b.size()); ++k) noise += a[k] != b[k];
}

// An answer of all zeros gets a little room.
double Noise::decibels() const { return noise == 0 ? INFINITY : 10 * std::log10(std::max(signal, 1e-12) / noise); }

}  // namespace ptec::inline quant
