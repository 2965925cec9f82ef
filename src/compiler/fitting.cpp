#include "compiler/fitting.h"

namespace ptec::inline compiler {

FittingPlan fit_and_hold_back(const Graph& graph, const Samples& samples, Wanted wanted) {
  using Basis = QuantizationReport::Basis;
  const std::optional<SampleSplit> split = split_samples(graph, samples);
  if (!split)
    return {{.statistics = calibrate(graph, samples, wanted), .has_one_sample = true}, {samples}, Basis::one_sample};
  Statistics fitted = calibrate(graph, split->fitted, wanted);
  if (!split->refits) return {{std::move(fitted)}, split->held_out, Basis::held_back};
  // With state, the later calls cannot be run without the earlier.
  const bool runs_all = split->held_out.warm_up > 0;
  Statistics all = calibrate(graph, runs_all ? samples : split->held_out.calls, wanted);
  if (!runs_all) all.add(fitted);
  return {{std::move(all), std::move(fitted)}, split->held_out, Basis::trial};
}

FittingPlan hold_back_for_saved(const Graph& graph, const Samples& samples, Wanted wanted, Statistics saved) {
  using Basis = QuantizationReport::Basis;
  const std::optional<SampleSplit> split = split_samples(graph, samples);
  if (split && !split->refits && saved.samples == split->fitted.count)
    return {{std::move(saved)}, split->held_out, Basis::held_back};
  if (saved.samples != samples.count) return {{std::move(saved)}, {affordable(graph, samples, samples.measured)}};
  if (!split) return {{.statistics = std::move(saved), .has_one_sample = true}, {samples}, Basis::one_sample};
  return {{std::move(saved), calibrate(graph, split->fitted, wanted)}, split->held_out, Basis::trial};
}

}  // namespace ptec::inline compiler
