#include "runtime/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.h"

namespace ptec::inline runtime {
namespace {

// The likeliest token weighs 2^40, so the weights of 2^23 tokens can be summed.
constexpr int weight_bits = 40;
constexpr size_t most_tokens = size_t{1} << 23;

// 2^(40 - x) to seven digits, for x from 0 to 41. The C library's exp differs from one platform to another.
uint64_t weight_at(double x) {
  const int whole = static_cast<int>(x);
  const double r = (whole + 0.5 - x) * std::numbers::ln2, r2 = r * r;
  const double low = (1 + r) + r2 * (1. / 2 + r * (1. / 6)), high = (1. / 24 + r * (1. / 120)) + r2 * (1. / 720);
  constexpr double scale = static_cast<double>(int64_t{1} << weight_bits) / std::numbers::sqrt2;
  return static_cast<uint64_t>(static_cast<int64_t>((low + r2 * r2 * high) * scale)) >> whole;
}

// It rises with the weight, in 16 steps to each doubling.
size_t band_of(uint64_t weight) {
  return (std::bit_cast<uint64_t>(static_cast<double>(static_cast<int64_t>(weight) + 1)) >> 48) - size_t{1023} * 16;
}

size_t likeliest(std::span<const float> logits) {
  const float* values = logits.data();
  float most = -INFINITY;
  size_t best = 0;
  for (size_t k = 0, count = logits.size(); k < count && !std::isnan(most); ++k)
    if (!(values[k] <= most)) [[unlikely]]
      most = values[k], best = k;
  if (!std::isfinite(most))
    throw Error("the model's logits are not finite").help("check its weights, or run it in a higher precision");
  return best;
}

}  // namespace

Sampler::Sampler(const Sampling& settings) : settings_(settings), state_(settings.seed) {
  require(settings.temperature >= 0 && std::isfinite(settings.temperature), "the temperature must be 0 or more, not {}",
          settings.temperature);
  require(settings.top_k >= 0, "top-k must be 0 or more, not {}", settings.top_k);
  require(settings.top_p > 0 && settings.top_p <= 1, "top-p must be above 0 and at most 1, not {}", settings.top_p);
}

bool Sampler::likelier(const Candidate& a, const Candidate& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
}

// Takes the top k of those above `least`. Each time that it holds 2k it drops half, so that few more get in.
void Sampler::gather(std::span<const float> logits, float least) {
  const size_t k = settings_.top_k > 0 ? std::min<size_t>(settings_.top_k, logits.size()) : logits.size();
  const auto trim = [&] {
    const auto last = candidates_.begin() + static_cast<ptrdiff_t>(k) - 1;
    std::nth_element(candidates_.begin(), last, candidates_.end(), likelier);
    candidates_.resize(k);
    return candidates_.back().logit;
  };
  candidates_.clear();
  bool shuffled = false;
  for (uint32_t token = 0; token < logits.size(); ++token) {
    if (logits[token] <= least) continue;
    candidates_.push_back({logits[token], token, 0});
    if (candidates_.size() == 2 * k) least = trim(), shuffled = true;
  }
  if (candidates_.size() > k) trim(), shuffled = true;
  if (shuffled) std::ranges::sort(candidates_, {}, &Candidate::token);
}

// Keeps the fewest that weigh `mass` together. Only the band in which that is reached has to be sorted.
void Sampler::keep_nucleus(uint64_t mass) {
  std::array<uint64_t, size_t{weight_bits + 1} * 16> bands{};
  for (const Candidate& c : candidates_) bands[band_of(c.weight)] += c.weight;
  size_t band = bands.size() - 1;
  uint64_t sum = 0;
  while (sum + bands[band] < mass) sum += bands[band--];
  std::vector<Candidate> border;
  for (const Candidate& c : candidates_)
    if (band_of(c.weight) == band) border.push_back(c);
  std::ranges::sort(border, likelier);
  const Candidate last = *std::ranges::find_if(border, [&](const Candidate& c) { return (sum += c.weight) >= mass; });
  std::erase_if(candidates_, [&](const Candidate& c) { return likelier(last, c); });
}

// SplitMix64. Draws from the uneven remainder of its range are thrown away.
uint64_t Sampler::random_below(uint64_t limit) {
  for (;;) {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    z ^= z >> 31;
    if (z >= -limit % limit) return z % limit;
  }
}

int64_t Sampler::pick(std::span<const float> logits) {
  const size_t best = likeliest(logits);
  const double most = logits[best], to_bits = std::numbers::log2e / settings_.temperature;
  if (std::isinf(to_bits)) return static_cast<int64_t>(best);
  require(logits.size() <= most_tokens, "cannot sample from more than {} tokens", most_tokens);
  // Those below this would weigh nothing.
  const double least = std::max<double>(most - weight_bits / to_bits, std::numeric_limits<float>::lowest());
  gather(logits, std::nextafter(static_cast<float>(least), -INFINITY));
  uint64_t total = 0;
  for (Candidate& c : candidates_)
    total += c.weight = weight_at(std::min((most - c.logit) * to_bits, weight_bits + 1.0));
  if (settings_.top_p < 1) {
    const auto mass = static_cast<uint64_t>(std::ceil(settings_.top_p * static_cast<double>(total)));
    keep_nucleus(std::clamp<uint64_t>(mass, 1, total));
    total = 0;
    for (const Candidate& c : candidates_) total += c.weight;
  }
  uint64_t left = random_below(total);
  for (const Candidate& c : candidates_) {
    if (left < c.weight) return c.token;
    left -= c.weight;
  }
  throw Bug("a draw is less than the sum of the weights");
}

}  // namespace ptec::inline runtime
