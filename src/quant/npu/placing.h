// The precision plan for an NPU: the nodes that its numbers cannot do justice to are placed in float or on the CPU.
// Each of these steps only ever raises a placement.
#pragma once

#include "quant/figures.h"
#include "quant/rules.h"

namespace ptec::inline quant {

// What running the float model on the samples showed of one value.
struct Extent {
  double largest = 0;  // Of the finite magnitudes.
  bool has_nan = false, has_infinity = false;
};
// By value. Constants are left at zero.
using Extents = std::vector<Extent>;

// Runs the graph on the first `count` samples, and returns its outputs.
std::vector<Tensors> measure_extents(const Graph& graph, const Samples& samples, size_t count, Extents& extents);

// For what is known without samples, and that they may well not show: angles of positions, long counts, hashes of ids,
// tests for NaN, and epsilons ahead of logarithms.
void place_by_form(Graph& graph, const Extents& extents);

// For values that leave the range of fp16 or of 32-bit integers, or nearly do, and for results that are joined from
// parts of very different ranges. `activation_bits` is 0 for fp16.
void place_by_range(Graph& graph, const Extents& extents, int activation_bits);

// The graph's figures on the model of the NPU. If `wary`, each is the worst of several runs that round differently.
Figures figures_on_npu(const Graph& graph, const NpuArithmetic& npu, const Reference& reference, const Samples& samples,
                       size_t count, bool wary);

// The SNR under which an output of a small model is repaired.
double strict_snr(bool quantized);

struct ErrorGoal {
  bool quantized = false;
  int weight_bits = 16;
  // Whether to move nodes only for a result that is broken, and not for one that is merely poor.
  bool sparing = false;
};
// For whatever else loses an output: finds few nodes whose precision brings it back. `measure` gives the figures for
// the graph as it is placed, and `figures` those at the start. Returns those at the end.
Figures place_by_error(Graph& graph, Figures figures, const ErrorGoal& goal, const std::function<Figures()>& measure);

}  // namespace ptec::inline quant
