// How much noise each layer makes, and how much of that reaches the outputs. Noise is a share of the signal's energy.
#pragma once

#include "quant/apply.h"
#include "quant/calibrate.h"

namespace ptec::inline quant {

// By the id of a layer's node: precisions for it to have, and the noise in its own result with each.
using Ladders = std::map<int, std::vector<Precision>>;
using LocalNoise = std::map<int, std::vector<double>>;

// Each layer is given its float input, in one run of the graph.
LocalNoise local_noise(const Graph& graph, Applier& applier, const Ladders& ladders, const Tensors& inputs);

// By layer: the noise in the outputs if it alone is quantized. The graph runs at most `runs` times for each sample, so
// where there are more layers, the harmless ones are measured in groups, and share a group's noise by their `local`
// noise.
std::map<int, double> output_noise(const Graph& graph, Applier& applier, const Assignment& assignment,
                                   const LocalNoise& local, const Samples& samples, size_t runs);

}  // namespace ptec::inline quant
