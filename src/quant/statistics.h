// What calibration learns about a graph's values.
#pragma once

#include <map>
#include <set>

#include "quant/rules.h"

namespace ptec::inline quant {

enum class RangeMethod : uint8_t { min_max, percentile, least_error };

// Counts by the top bits of each float, so it needs no range in advance and samples may come in any order.
struct Histogram {
  // Sign, exponent and five bits of mantissa: bins are 3% wide at most.
  static constexpr int dropped_bits = 18;
  static constexpr uint32_t bins = 1U << (32 - dropped_bits);
  // The end of a bin that is nearer to zero.
  static float start_of(uint32_t bin);

  void add(std::span<const float> values);
  void add(const Histogram& other);
  // The range for `levels` evenly spaced levels.
  Range choose(RangeMethod method, int levels) const;
  // Whether it has met no infinity and no NaN.
  bool finite() const;
  // To within a bin.
  bool has_below(float limit) const;
  Histogram without_below(float limit) const;

  Range extremes;                // Of the finite values.
  std::vector<uint64_t> counts;  // Empty until something is added.
};

// For each input channel of a layer.
struct Channels {
  void add(const Tensor& x, int64_t axis);
  void add(const Channels& other);
  // How many channels each diagonal block of the Hessian has room for.
  int64_t block() const { return std::ssize(hessian) / std::ssize(sums); }

  uint64_t count = 0;  // Of elements in each channel.
  std::vector<float> low, high;
  std::vector<double> sums;
  std::vector<float> hessian;  // X^T X as [channels, block]: each row has its own block. Empty unless asked for.
};

struct Statistics {
  // Of `x`, which is at that place. Refuses one that is missing.
  Histogram histogram(uint32_t place, Value x) const;
  // Those of other samples, on the same graph.
  void add(const Statistics& other);

  uint64_t samples = 0;
  // By the value's place in the graph; see places().
  std::map<uint32_t, Histogram> histograms;
  std::map<uint32_t, Channels> channels;  // By the place of the layer's result.
  std::set<uint32_t> missing;  // The values for which a file from another form of the graph had no histogram.
  uint64_t own_tokens = 0;     // Of text that a language model wrote, besides the samples.
};

// For each value's id, its number in the graph's text form.
std::vector<uint32_t> places(const Graph& graph);
// Those that calibration keeps a histogram of, in that order.
Values calibrated_values(const Graph& graph);
// Of the structure and the weights, but not the names.
uint64_t graph_hash(const Graph& graph);

}  // namespace ptec::inline quant
