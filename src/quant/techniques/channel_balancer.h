// What equalization and smoothing have in common.
#pragma once

#include "quant/technique.h"

namespace ptec::inline quant {

// Finds what to divide each channel of an activation by, so that the channels' ranges, and those of the weights that
// they meet, are more alike.
class ChannelBalancer {
 public:
  // What is evened out. The second needs the Hessian.
  enum Measure : uint8_t { peak, energy };
  // Each divisor is kept from `least` to `most`.
  ChannelBalancer(const LayerInputs& inputs, float least, float most, Measure measure = peak)
      : inputs_(inputs), least_(least), most_(most), measure_(measure) {}

  // For the linear layers that read `x`, or the convolution that alone does. Empty if there is nothing to go by.
  const std::vector<float>& divisors(Value x);

 private:
  std::vector<float> balance_peaks(const std::vector<const Node*>& layers, const Channels& input) const;
  std::vector<float> balance_energies(const std::vector<const Node*>& layers, const Channels& input) const;

  const LayerInputs& inputs_;
  float least_, most_;
  Measure measure_;
  std::map<int, std::vector<float>> divisors_;  // By value.
};

}  // namespace ptec::inline quant
