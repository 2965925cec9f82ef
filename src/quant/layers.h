// Prepares one layer's weights and bias for a precision.
#pragma once

#include "quant/feedback.h"
#include "quant/rules.h"
#include "quant/statistics.h"

namespace ptec {

struct Techniques {
  RangeMethod ranges = RangeMethod::least_error;
  bool equalization = true;        // Evens out the channels between two convolutions.
  bool smoothing = true;           // Moves part of the outlier channels of a linear layer's input into its weights.
  bool bias_correction = true;     // Cancels the mean error that rounding the weights causes.
  bool error_compensation = true;  // For 4-bit weights.
};

// What each channel of the layers' common input is divided by, so that the channels' ranges, and those of the weights
// that meet them, are more alike.
std::vector<float> channel_divisors(const std::vector<const Node*>& layers, const Channels& input);

struct LayerWeights {
  Constant weight;
  std::optional<Constant> bias;
};
struct LayerRequest {
  Precision precision;
  const Channels* input = nullptr;
  std::span<const float> input_divisors, output_divisors;  // Either may be empty.
  const ErrorFeedback* feedback = nullptr;
  float input_step = 0;  // Of 16-bit activations.
};
LayerWeights prepare_layer(const Node& layer, const LayerRequest& request, const Techniques& techniques,
                           GroupScales group_scales);

}  // namespace ptec
