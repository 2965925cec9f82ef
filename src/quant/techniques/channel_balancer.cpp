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

// For each input channel of linear layers, the mean square of its weights, each as a share of its row's.
std::vector<float> weight_energies(const std::vector<const Node*>& layers, size_t channels) {
  std::vector<float> energies(channels);
  int64_t rows = 0;
  for (const Node* layer : layers)
    WeightMatrix(*layer).each_row(/*parallel=*/false, [&](int64_t, std::span<const float> row, int64_t) {
      const float inverse = 1 / std::max(std::transform_reduce(row.begin(), row.end(), row.begin(), 0.0F), 1e-30F);
      std::ranges::transform(row, energies, energies.begin(),
                             [=](float w, float sum) { return sum + w * w * inverse; });
      ++rows;
    });
  for (float& energy : energies) energy *= static_cast<float>(channels) / static_cast<float>(rows);
  return energies;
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
  if (readers.empty()) return entry->second;
  const Channels& input = *inputs_.of_unshared(*readers[0]);
  entry->second = measure_ == peak ? balance_peaks(readers, input) : balance_energies(readers, input);
  return entry->second;
}

// SmoothQuant's formula, with alpha = 0.5.
std::vector<float> ChannelBalancer::balance_peaks(const std::vector<const Node*>& layers, const Channels& input) const {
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

// The error of a sum of products is least with the fourth root of the activations' energy over the weights'. Error
// compensation takes away much of what the loudest channels add, so those get a little less.
std::vector<float> ChannelBalancer::balance_energies(const std::vector<const Node*>& layers,
                                                     const Channels& input) const {
  constexpr float activation_power = 0.2F, weight_power = 0.25F, least_share = 0.05F;
  if (input.hessian.empty() || input.count < fewest_rows) return {};
  const int64_t block = input.block(), channels = std::ssize(input.sums);
  std::vector<float> activations(channels);
  for (int64_t c = 0; c < channels; ++c) activations[c] = input.hessian[c * block + c % block];
  const float mean = std::accumulate(activations.begin(), activations.end(), 0.0F) / static_cast<float>(channels);
  if (!(mean > 0) || std::isinf(mean)) return {};
  const float quietest = std::max(least_share, fewest_rows / static_cast<float>(input.count));
  const std::vector<float> weights = weight_energies(layers, channels);
  std::vector<float> result(channels);
  for (int64_t c = 0; c < channels; ++c) {
    const float loudness = std::pow(std::max(activations[c], 0.0F) / mean + quietest, activation_power);
    result[c] = std::clamp(loudness / std::pow(std::max(weights[c], 1e-4F), weight_power), least_, most_);
  }
  return result;
}

}  // namespace ptec::inline quant
