#include "compiler/fitting.h"

#include <algorithm>
#include <cmath>

namespace ptec::inline compiler {
namespace {

// In each channel of the first layer's input, which other samples would hardly have.
bool have_same_extremes(const Statistics& saved, const Statistics& fresh) {
  const auto is_near = [](float a, float b) { return std::abs(a - b) <= 1e-3F * std::max(std::abs(a), 1e-3F); };
  for (const auto& [place, seen] : fresh.channels)
    if (const auto entry = saved.channels.find(place); entry != saved.channels.end())
      return std::ranges::equal(seen.low, entry->second.low, is_near) &&
             std::ranges::equal(seen.high, entry->second.high, is_near);
  return false;
}

// So that one bar shows the progress of both parts.
Samples counted_among(Samples part, size_t earlier, size_t total) {
  part.progress = [=, progress = part.progress](std::string_view task, size_t done, size_t) {
    progress(task, earlier + done, total);
  };
  return part;
}

}  // namespace

FittingPlan fit_and_hold_back(const Graph& graph, const Samples& samples, Wanted wanted) {
  using Basis = QuantizationReport::Basis;
  const std::optional<SampleSplit> split = split_samples(graph, samples);
  if (!split)
    return {{.statistics = calibrate(graph, samples, wanted), .has_one_sample = true}, {samples}, Basis::one_sample};
  const size_t total = split->refits ? samples.count : split->fitted.count;
  Statistics fitted = calibrate(graph, counted_among(split->fitted, 0, total), wanted);
  if (!split->refits) return {{std::move(fitted)}, split->held_out, Basis::held_back};
  // With state, the later calls cannot be run without the earlier.
  const bool runs_all = split->held_out.warm_up > 0;
  Statistics all =
      calibrate(graph, runs_all ? samples : counted_among(split->held_out.calls, split->fitted.count, total), wanted);
  if (!runs_all) all.add(fitted);
  return {{std::move(all), std::move(fitted)}, split->held_out, Basis::trial};
}

FittingPlan hold_back_for_saved(const Graph& graph, const Samples& samples, Wanted wanted, Statistics saved) {
  const std::optional<SampleSplit> split = split_samples(graph, samples);
  if (saved.samples == (split && !split->refits ? split->fitted.count : samples.count)) {
    FittingPlan plan = fit_and_hold_back(graph, samples, wanted);
    if (have_same_extremes(saved, plan.fitting.statistics)) {
      plan.fitting.statistics = std::move(saved);
      return plan;
    }
  }
  return {{std::move(saved)}, {affordable(graph, samples, samples.measured)}};
}

}  // namespace ptec::inline compiler
