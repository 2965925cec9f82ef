#include "quant/weights.h"

#include <gtest/gtest.h>

#include <random>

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

// The finished weight, and the values that the rounder said it would have.
std::pair<Constant, std::vector<float>> round_all(const Tensor& weight, int bits, bool altered) {
  RowRounder rounder(Constant(weight),
                     {{Precision::dynamic, bits, bits == 4 ? group : 0}, GroupScales::bf16, nullptr, altered});
  std::vector<float> rounded(weight.count());
  for (int64_t row = 0; row < rows; ++row)
    rounder.round(row, {weight.data<float>() + row * columns, columns}, 0, &rounded[row * columns]);
  return {rounder.finish(), rounded};
}

TEST(RowRounder, ARecipeGivesTheLevelsThatWouldHaveBeenKept) {
  const Tensor weight = random_weight();
  for (const int bits : {4, 8, 16})
    for (const bool altered : {false, true}) {
      const auto [finished, expected] = round_all(weight, bits, altered);
      EXPECT_EQ(quantized_source(finished)->operand_of(Encode::info)->is_derived(), !altered);
      EXPECT_TRUE(finished.load().values<float>() == expected) << bits;
    }
}

TEST(RowRounder, SearchedScalesAreBf16AndBeatThoseOfTheLargestWeight) {
  const Tensor weight = random_weight();
  const auto [finished, rounded] = round_all(weight, 4, false);
  for (const float scale : quantized_source(finished)->type().encoding->scales)
    ASSERT_EQ(scale, bf16_to_float(float_to_bf16(scale)));
  double searched = 0, plain = 0;
  const float* w = weight.data<float>();
  for (int64_t k = 0; k < weight.count(); ++k) {
    const float scale = largest_magnitude({w + k / group * group, group}) / 7.5F;
    plain += std::pow(w[k] - Levels{-8, 7}.nearest(w[k] / scale) * scale, 2);
    searched += std::pow(w[k] - rounded[k], 2);
  }
  EXPECT_LT(searched, 0.85 * plain);
}

TEST(ErrorFeedback, ProductsThatAreNotFiniteOrAllZeroChangeNothing) {
  for (const float product : {0.0F, NAN, INFINITY}) {
    const std::vector<float> exact{0.4F, -1.3F, 2.6F}, scales{1};
    std::vector<float> row = exact;
    ErrorFeedback(std::vector<float>(3 * Channels::block, product)).steer(row, scales, 3, {-8, 7});
    EXPECT_EQ(row, exact);
  }
}

}  // namespace
}  // namespace ptec
