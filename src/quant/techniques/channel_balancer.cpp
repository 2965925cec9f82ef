#include "quant/techniques/channel_balancer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/matmul.h"
#include "quant/calibrate.h"

namespace ptec::inline quant {
namespace {

constexpr uint64_t fewest_rows = 16;

// For each input channel, the largest weight that meets it, as a share of the largest in that weight's row. Each row
// gets a scale of its own, so only that share matters.
std::vector<float> weight_peaks(const std::vector<const Node*>& layers, size_t channels) {
  std::vector<float> peaks(channels);
  for (const Node* layer : layers) {
    const WeightMatrix matrix(*layer);
    const Ints& channel_of = matrix.input_channels();
    std::vector<float> by_column(channel_of.size());
    matrix.each_row(/*parallel=*/false, [&](int64_t, std::span<const float> row, int64_t start) {
      const float inverse = 1 / std::max(largest_magnitude(row), 1e-30F);
      std::ranges::transform(row, std::span(by_column).subspan(start), &by_column[start],
                             [=](float w, float most) { return std::max(most, std::abs(w) * inverse); });
    });
    for (size_t k = 0; k < by_column.size(); ++k) peaks[channel_of[k]] = std::max(peaks[channel_of[k]], by_column[k]);
  }
  return peaks;
}

}  // namespace

const std::vector<float>& ChannelBalancer::divisors(Value x) {
  const auto [entry, is_new] = divisors_.try_emplace(x.id());
  if (!is_new) return entry->second;
  std::vector<const Node*> readers;
  for (const Use& use : x.uses())
    if (use.input == 0 && is_layer(*use.node) && inputs_.of_unshared(*use.node) &&
        (use.node->as<Linear>() || x.uses().size() == 1))
      readers.push_back(use.node);
  if (!readers.empty()) entry->second = balance(readers, *inputs_.of_unshared(*readers[0]));
  return entry->second;
}

// SmoothQuant's formula, with alpha = 0.5.
std::vector<float> ChannelBalancer::balance(const std::vector<const Node*>& layers, const Channels& input) const {
  std::vector<float> activations(input.high.size());
  for (size_t c = 0; c < activations.size(); ++c) activations[c] = std::max(input.high[c], -input.low[c]);
  const std::vector<float> weights = weight_peaks(layers, activations.size());
  const float widest = std::ranges::max(activations);
  if (!(widest > 0) || std::isinf(widest) || input.count < fewest_rows) return {};
  // A channel that was quiet in a few rows may be loud in the next, and would then be amplified past all the others.
  const float mean =
      std::accumulate(activations.begin(), activations.end(), 0.0F) / static_cast<float>(activations.size());
  const float quietest = mean * std::sqrt(fewest_rows / static_cast<float>(input.count));
  for (float& peak : activations) peak = std::max(peak, quietest);
  std::vector<float> result(activations.size());
  for (size_t c = 0; c < result.size(); ++c)
    result[c] = std::clamp(std::sqrt(activations[c] / widest / std::max(weights[c], 1e-2F)), least_, most_);
  return result;
}

}  // namespace ptec::inline quant
