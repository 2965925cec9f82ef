// Quantizes one layer's weights, and adjusts its bias, as the techniques have planned.
#pragma once

#include "quant/weights.h"

namespace ptec::inline quant {

// Whether another node reads the layer's weight too.
bool shares_weight(const Node& layer);

// A layer's weights as a matrix with a row for each output channel.
class WeightMatrix {
 public:
  explicit WeightMatrix(const Node& layer);

  int64_t rows() const { return sizes_[0]; }
  int64_t columns() const { return product(sizes_) / rows(); }
  // For each group of a convolution's outputs in turn, the input channel that each column meets.
  const Ints& input_channels() const { return input_channels_; }
  // A number for each input channel, laid out as input_channels() is. None gives none.
  std::vector<float> by_column(std::span<const float> by_channel) const;
  // `start` is where the row's group starts in input_channels().
  using Visit = std::function<void(int64_t output, std::span<const float> row, int64_t start)>;
  void each_row(bool parallel, const Visit& visit) const;
  // Some whole rows at a time, from row `first` on.
  void each_batch(bool parallel, const std::function<void(int64_t first, std::span<const float>)>& visit) const;
  int64_t group_start(int64_t output) const { return output / (rows() / groups_) * columns(); }

 private:
  Constant weight_;
  Ints sizes_, input_channels_;
  int64_t groups_;
};

// What each channel of a layer's input and output is divided by. The weights make up for the first, and do the second.
struct ChannelScaling {
  std::span<const float> input_divisors, output_divisors;  // Either may be empty.
  bool divides_at_run_time = false;                        // Otherwise the input arrives divided.
  int64_t mixed_channels = 0;  // If not 0, each run of this many input channels is then rotated: see hadamard().
};

// Whether the weights lose next to nothing at this precision, as those that were trained for it do.
bool lies_on_levels(const Node& layer, const Precision& precision, GroupScales group_scales);

struct QuantizedRow {
  std::span<const float> exact, dequantized;  // Both are after scaling.
  int64_t start;                              // As in WeightMatrix::Visit.
};

struct WeightPlan {
  Precision precision;
  GroupScales group_scales;
  float input_scale = 0;  // Of 16-bit activations.
  ChannelScaling scaling;
  const WeightRounding* rounding = nullptr;  // Null rounds to the nearest level.
  // If set, what to add to the row's bias. Several threads call it at once.
  std::function<float(const QuantizedRow&)> bias_shift;
};

struct LayerWeights {
  Constant weight;
  std::optional<Constant> bias;
};
LayerWeights quantize_weights(const Node& layer, const WeightPlan& plan);

}  // namespace ptec::inline quant
