#include "quant/weights.h"

#include <gtest/gtest.h>

#include <random>

#include "quant/statistics.h"
#include "quant/techniques/gptq.h"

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
  for (int64_t row = 0; row < rows; ++row)
    quantizer.quantize(row, {weight.data<float>() + row * columns, columns}, 0, &restored[row * columns]);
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
    GptqRounding(std::vector<float>(3 * Channels::block, entry), 1000).adjust(row, scales, 3, {-8, 7});
    EXPECT_EQ(row, exact);
  }
}

}  // namespace
}  // namespace ptec
