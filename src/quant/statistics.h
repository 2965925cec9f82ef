// What calibration learns about a graph's values.
#pragma once

#include <map>

#include "base/file.h"
#include "quant/rules.h"

namespace ptec {

enum class RangeMethod : uint8_t { min_max, percentile, least_error };

// Counts by the top bits of each float, so it needs no range in advance and samples may come in any order.
struct Histogram {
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
  // The products of inputs are kept for blocks of this many neighbours only, which bounds memory and time.
  static constexpr int64_t block = 256;
  void add(const Tensor& x, int64_t axis);

  uint64_t count = 0;  // Of elements in each channel.
  std::vector<float> low, high;
  std::vector<double> sums;
  std::vector<float> products;  // [channels, block]: sums of x[i] * x[j], j in i's block. Empty unless asked for.
};

struct Statistics {
  // Refuses a damaged file, or one that was recorded on another graph.
  static Statistics read(const Bytes& file, const Graph& graph);
  void write(OutputFile& file) const;

  uint64_t graph_hash = 0, samples = 0;
  // By the value's place in the graph; see places().
  std::map<uint32_t, Histogram> histograms;
  std::map<uint32_t, Channels> channels;  // By the place of the layer's result.
  std::vector<Tensors> outputs;           // Of the first few samples, to measure against. They are not saved.
};

// For each value's id, its number in the graph's text form.
std::vector<uint32_t> places(const Graph& graph);
// Of the structure and the weights, but not the names.
uint64_t graph_hash(const Graph& graph);

}  // namespace ptec
