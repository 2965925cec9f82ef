#include "quant/weights.h"

#include <gtest/gtest.h>

#include <random>

#include "quant/gptq_rounding.h"
#include "quant/hadamard.h"
#include "quant/hessian.h"
#include "quant/statistics.h"

namespace ptec {
namespace {

constexpr int64_t rows = 700, columns = 320, group = 32;

Tensor random_weight() {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(rows * columns);
  for (float& x : values) x = normal(random);
  return Tensor(DType::f32, {rows, columns}).assign(values);
}

// The finished weight, and the values that the quantizer said it would have.
std::pair<Constant, std::vector<float>> quantize_all(const Tensor& weight, int bits, bool rescaled) {
  const Precision precision{.activations = Precision::dynamic, .weight_bits = bits, .group = bits == 4 ? group : 0};
  RowQuantizer quantizer(Constant(weight),
                         {.precision = precision, .group_scales = GroupScales::bf16, .rescaled = rescaled});
  std::vector<float> restored(weight.count());
  quantizer.quantize(0, weight.values<float>(), std::vector<float>(rows), restored.data());
  return {quantizer.finish(), restored};
}

TEST(RowQuantizer, ARecipeGivesTheLevelsThatWouldHaveBeenKept) {
  const Tensor weight = random_weight();
  for (const int bits : {4, 8, 16})
    for (const bool rescaled : {false, true}) {
      const auto [finished, expected] = quantize_all(weight, bits, rescaled);
      EXPECT_EQ(quantized_source(finished)->operand_of(Encode::info)->is_derived(), !rescaled);
      EXPECT_TRUE(finished.load().values<float>() == expected) << bits;
    }
}

TEST(RowQuantizer, SearchedScalesAreBf16AndBeatThoseOfTheLargestWeight) {
  const Tensor weight = random_weight();
  const auto [finished, restored] = quantize_all(weight, 4, false);
  for (const float scale : quantized_source(finished)->type().encoding->scales)
    ASSERT_EQ(scale, bf16_to_float(float_to_bf16(scale)));
  double searched = 0, plain = 0;
  const float* w = weight.data<float>();
  for (int64_t k = 0; k < weight.count(); ++k) {
    const float scale = largest_magnitude({w + k / group * group, group}) / 7.5F;
    plain += std::pow(w[k] - Levels{-8, 7}.nearest(w[k] / scale) * scale, 2);
    searched += std::pow(w[k] - restored[k], 2);
  }
  EXPECT_LT(searched, 0.85 * plain);
}

TEST(Gptq, AHessianThatIsNotFiniteOrAllZeroChangesNothing) {
  for (const float entry : {0.0F, NAN, INFINITY}) {
    const std::vector<float> exact{0.4F, -1.3F, 2.6F}, scales{1};
    std::vector<float> row = exact;
    GptqRounding(std::vector<float>(3 * narrow_hessian_block, entry), 3, 1000).adjust(row, scales, 3, {-8, 7});
    EXPECT_EQ(row, exact);
  }
}

// Neighbouring channels are alike, as a layer's are.
std::vector<float> correlated_rows(int64_t count, int64_t channels, std::mt19937& random) {
  std::normal_distribution<float> normal;
  std::vector<float> all(count * channels);
  for (size_t k = 0; k < all.size(); ++k) all[k] = normal(random) + (k % channels ? 0.9F * all[k - 1] : 0);
  return all;
}

TEST(HessianSum, IsTheSumOfProductsInEachBlockHoweverTheRowsArrive) {
  constexpr int64_t count = 300, channels = 333, block = 256;
  std::mt19937 random(1);
  const std::vector<float> x = correlated_rows(count, channels, random);
  HessianSum sum(channels, block);
  sum.add(std::span(x).first(7 * channels));
  sum.add(std::span(x).subspan(7 * channels));
  const std::vector<float> hessian = sum.finish();
  for (int64_t a = 0; a < channels; a += 5)
    for (int64_t b = a / block * block; b < std::min(channels, (a / block + 1) * block); ++b) {
      double expected = 0;
      for (int64_t row = 0; row < count; ++row) expected += x[row * channels + a] * x[row * channels + b];
      ASSERT_NEAR(hessian[a * block + b % block], expected, 0.01) << a << ' ' << b;
    }
}

TEST(HessianSum, OneHugeRowCountsAsAFewTypicalOnes) {
  std::vector<float> x(100, 1);
  x[0] = 1e4F;
  HessianSum sum(1, narrow_hessian_block);
  sum.add(x);
  EXPECT_NEAR(sum.finish()[0], 99 + 4, 0.01);
}

TEST(Gptq, HalvesTheErrorOnNewInputsAtAnyWidth) {
  std::mt19937 random(2);
  constexpr int64_t outputs = 9, samples = 4000;
  constexpr Levels levels{-8, 7};
  for (const int64_t channels : {20, 100, 300, 700}) {
    HessianSum sum(channels, 512);
    sum.add(correlated_rows(samples, channels, random));
    const std::vector<float> exact = correlated_rows(outputs, channels, random), scales(outputs, 1.5F);
    std::vector<float> adjusted = exact;
    GptqRounding(sum.finish(), channels, samples).adjust(adjusted, scales, channels, levels);
    const std::vector<float> fresh = correlated_rows(100, channels, random);
    const auto error_with = [&](const std::vector<float>& weights) {
      double total = 0;
      for (size_t row = 0; row < fresh.size(); row += channels)
        for (size_t output = 0; output < exact.size(); output += channels) {
          double error = 0;
          for (int64_t k = 0; k < channels; ++k)
            error += fresh[row + k] * (levels.nearest(weights[output + k] / 1.5F) * 1.5F - exact[output + k]);
          total += error * error;
        }
      return total;
    };
    EXPECT_LT(error_with(adjusted), 0.5 * error_with(exact)) << channels;
  }
}

TEST(Hadamard, SpreadsAChannelOverItsRunAndIsItsOwnInverse) {
  std::vector<float> x(32);
  x[16] = 4;
  hadamard(x, 16);
  for (size_t k = 0; k < x.size(); ++k) EXPECT_EQ(x[k], k < 16 ? 0 : 1);
  hadamard(x, 16);
  for (size_t k = 0; k < x.size(); ++k) EXPECT_EQ(x[k], k == 16 ? 4 : 0);
}

}  // namespace
}  // namespace ptec
