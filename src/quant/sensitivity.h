// How much noise each layer makes, and how much of that reaches the outputs. Noise is a share of the signal's energy.
#pragma once

#include "quant/noise_meter.h"

namespace ptec::inline quant {

// By the id of a layer's node: precisions for it to have, and the noise in its own result with each.
using Ladders = std::map<int, std::vector<Precision>>;
using LocalNoise = std::map<int, std::vector<double>>;

// Each layer is given its float input, in one run of the graph.
LocalNoise local_noise(const Graph& graph, Applier& applier, const Ladders& ladders, const Tensors& inputs);

// By layer: the noise in the outputs if it alone is quantized. Where there are more layers than `runs`, the harmless
// ones are measured in groups of neighbours, and share a group's noise by their `local` noise. If blocks repeat, the
// like layers of all the blocks are measured together too, which takes a few more runs.
std::map<int, double> output_noise(const Graph& graph, const NoiseMeter& meter, const Assignment& assignment,
                                   const LocalNoise& local, size_t runs, const Samples::Progress& progress);

}  // namespace ptec::inline quant
