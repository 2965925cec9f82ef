#include "quant/held_out.h"

#include <algorithm>

#include "passes/work.h"

namespace ptec::inline quant {
namespace {

// The float model's outputs and the quantized one's are both held in memory.
constexpr double most_output_bytes = 1e9;
constexpr int64_t fewest_held_back = 4;
// A program does without one sample in this many.
constexpr int64_t one_spared_in = 8;

int64_t room_for_outputs(const Graph& graph, const Samples& samples) {
  double bytes = 0;
  for (const Value y : graph.outputs()) bytes += element_count(y) * byte_size(y.dtype());
  return std::max(static_cast<int64_t>(most_output_bytes / (1 + bytes * share_of_largest_sizes(graph, samples))),
                  fewest_held_back);
}

// Folders are often sorted by class or by scene, so they are taken from all over.
SampleSplit hold_back_evenly(const Samples& samples, int64_t held) {
  const auto count = static_cast<int64_t>(samples.count);
  Ints fitted, held_out;
  for (int64_t k = 0; k < count; ++k) {
    const bool ends_a_stretch = (k + 1) * held / count > k * held / count;
    (ends_a_stretch ? held_out : fitted).push_back(k);
  }
  return {subset(samples, fitted), {subset(samples, held_out)}, held * one_spared_in > count};
}

// A call needs those before it, back to the last that starts afresh. So the last calls are held back.
SampleSplit hold_back_last(const Samples& samples, int64_t held) {
  const auto count = static_cast<int64_t>(samples.count);
  // Fitting a language model takes too long to do twice, so one with enough texts gives up only what it can spare.
  const int64_t spared = std::min(held, count / one_spared_in);
  const bool refits = spared < std::min(held, fewest_held_back);
  const int64_t first = count - (refits ? held : spared);
  int64_t restart = first;
  while (restart > 0 && !samples.starts_afresh(restart)) --restart;
  return {subset(samples, range(0, first)),
          {subset(samples, range(restart, count)), static_cast<size_t>(first - restart)},
          refits};
}

}  // namespace

double share_of_largest_sizes(const Graph& graph, const Samples& samples) {
  if (std::ranges::all_of(graph.inputs(), [](Value x) { return x.type().is_static(); })) return 1;
  const Tensors first = samples.load(0);
  double share = 1;
  for (size_t k = 0; k < first.size(); ++k)
    share = std::min(share, static_cast<double>(first[k].count() + 1) / (element_count(graph.inputs()[k]) + 1));
  return share;
}

std::optional<SampleSplit> split_samples(const Graph& graph, const Samples& samples) {
  const auto count = static_cast<int64_t>(samples.count);
  const int64_t wanted = std::max(count / 4, std::min(count / 2, fewest_held_back));
  const int64_t held = std::min({wanted, static_cast<int64_t>(samples.measured), room_for_outputs(graph, samples)});
  if (held == 0) return std::nullopt;
  return has_state(graph) ? hold_back_last(samples, held) : hold_back_evenly(samples, held);
}

Samples affordable(const Graph& graph, const Samples& samples, size_t most) {
  return subset(samples, range(0, std::min(static_cast<int64_t>(std::min(samples.count, most)),
                                           room_for_outputs(graph, samples))));
}

}  // namespace ptec::inline quant
