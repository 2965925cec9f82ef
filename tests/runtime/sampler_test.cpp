#include "runtime/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace ptec {
namespace {

std::vector<int64_t> draws(const std::vector<float>& logits, const Sampling& settings, size_t count) {
  Sampler sampler(settings);
  std::vector<int64_t> tokens(count);
  for (int64_t& token : tokens) token = sampler.pick(logits);
  return tokens;
}

// By sorting, as the settings are defined.
std::vector<double> probabilities(const std::vector<float>& logits, const Sampling& settings) {
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return logits[a] > logits[b]; });
  if (settings.top_k > 0) order.resize(std::min<size_t>(settings.top_k, order.size()));
  const auto weight = [&](size_t k) { return std::exp((double{logits[k]} - logits[order[0]]) / settings.temperature); };
  double total = 0, kept = 0;
  for (const size_t k : order) total += weight(k);
  std::vector<double> shares(logits.size());
  for (const size_t k : order)
    if (kept < settings.top_p * total) kept += shares[k] = weight(k);
  for (double& share : shares) share /= kept;
  return shares;
}

TEST(Sampler, DrawsInProportionAndOnlyWhatTheFiltersKeep) {
  std::vector<float> logits(40);
  for (size_t k = 0; k < logits.size(); ++k) logits[k] = static_cast<float>(k * 7 % 17) / 4;  // With ties.
  logits[5] = -INFINITY;
  constexpr size_t count = 20000;
  for (const Sampling& settings : std::vector<Sampling>{
           {1}, {0.4}, {50}, {1, 1}, {1, 4}, {1, 30}, {1, 99}, {1, 0, 0.5}, {50, 0, 0.5}, {2, 9, 0.7}, {1, 0, 1e-30}}) {
    std::vector<double> drawn(logits.size());
    for (const int64_t token : draws(logits, settings, count)) ++drawn.at(token);
    const std::vector<double> expected = probabilities(logits, settings);
    for (size_t k = 0; k < logits.size(); ++k)
      EXPECT_NEAR(drawn[k], count * expected[k], 4.5 * std::sqrt(count * expected[k] * (1 - expected[k])))
          << "token " << k << " at " << settings.temperature << ", " << settings.top_k << ", " << settings.top_p;
  }
}

TEST(Sampler, ASeedGivesTheseTokensOnEveryPlatform) {
  const std::vector<float> logits{0.5F, -1, 2, 1.25F, 0, 1.75F};
  EXPECT_EQ(draws(logits, {1.5, 5, 0.95, 7}, 12), (std::vector<int64_t>{0, 2, 2, 3, 2, 0, 4, 5, 3, 2, 2, 0}));
  EXPECT_NE(draws(logits, {1.5, 5, 0.95, 7}, 12), draws(logits, {1.5, 5, 0.95, 8}, 12));
}

TEST(Sampler, TakesTheFirstOfTheLikeliestAtTemperatureZero) { EXPECT_EQ(Sampler({}).pick({{1.F, 3.F, 3.F, 2.F}}), 1); }

TEST(Sampler, TakesExtremeTemperaturesAndLogits) {
  for (const double temperature : {1e-320, 1e-30, 1.0})
    EXPECT_EQ(Sampler({temperature}).pick({{-3e38F, 3e38F, 1e38F, -INFINITY}}), 1);
  EXPECT_EQ(draws({-INFINITY, -3e38F}, {1e300, 0, 0.9}, 20), std::vector<int64_t>(20, 1));
}

TEST(Sampler, RefusesSettingsAndLogitsThatMakeNoSense) {
  for (const Sampling& settings : std::vector<Sampling>{{-1}, {NAN}, {INFINITY}, {1, -1}, {1, 0, 0}, {1, 0, 1.5}})
    EXPECT_THROW(Sampler{settings}, Error);
  for (const std::vector<float>& logits : {std::vector<float>{1, NAN, 2}, {1, INFINITY}, {-INFINITY, -INFINITY}})
    EXPECT_THROW(Sampler({}).pick(logits), Error);
}

}  // namespace
}  // namespace ptec
