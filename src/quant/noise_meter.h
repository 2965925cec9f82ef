// How much noise reaches a model's outputs when only some of its layers are quantized.
#pragma once

#include "quant/apply.h"
#include "quant/calibrate.h"

namespace ptec::inline quant {

// For the layers of an assignment that are to be quantized alone.
using NoiseMeter = std::function<double(const Assignment& only)>;

// From an SNR in dB. A NaN counts as a great deal of noise, so that it can be added and compared.
double noise_share(double snr);

// As a share of each output's energy, summed over the outputs.
NoiseMeter energy_meter(const Graph& graph, Applier& applier, const Samples& samples);
// For a language model: KL(float || quantized) at every position. Most of its logits' energy is in tokens that nobody
// would choose. It is the other meter if the last linear layer does not give the logits.
NoiseMeter divergence_meter(const Graph& graph, Applier& applier, const Samples& samples);

}  // namespace ptec::inline quant
