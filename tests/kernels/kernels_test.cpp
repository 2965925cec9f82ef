// The choice of a set, and the kernels that work along a row.
#include <cfloat>
#include <numbers>

#include "kernels/kernels_testing.h"

namespace ptec::kernels {
namespace {

INSTANTIATE_TEST_SUITE_P(Sets, Kernels, every_set_and_guard(), name_of_case);

Floats specials() { return {NAN, INFINITY, -INFINITY, 0, -0.0F, FLT_MAX, -FLT_MAX, FLT_MIN, 1e-42F, 1, -3, 3}; }

template <class T, class Function>
Doubles mapped(const std::vector<T>& x, Function function) {
  Doubles y;
  for (const T value : x) y.push_back(function(value));
  return y;
}
template <class T>
Floats as_floats(const Guarded<T>& x) {
  const std::vector<T> values = x.values();
  return {values.begin(), values.end()};
}

TEST(KernelSets, TheQuickestIsChosenUnlessOneIsForced) {
  EXPECT_EQ(available().back(), &portable());
  force(&portable());
  EXPECT_EQ(&chosen(), &portable());
  force(nullptr);
  EXPECT_EQ(&chosen(), available().front());
}

TEST_P(Kernels, TheSelfTestNoticesOneBrokenKernel) {
  EXPECT_TRUE(passes_self_test(set));
  std::vector<Set> broken(6, set);
  broken[0].pack = [](const float*, int64_t, bool, int64_t, int64_t, float*) {};
  broken[1].gemm = [](const Gemm&) {};
  broken[2].gemm_i16 = [](const Gemm&) {};
  broken[3].mul = set.add;
  broken[4].tanh = set.sigmoid;
  broken[5].gemm_bytes = [](const Gemm&) {};
  for (size_t k = 0; k < broken.size(); ++k) EXPECT_FALSE(passes_self_test(broken[k])) << k;
}

TEST_P(Kernels, FmaLoopCountsItsOperations) {
  EXPECT_GE(set.fma_loop(1), 2 * lanes);
  EXPECT_EQ(set.fma_loop(100), 100 * set.fma_loop(1));
}

TEST_P(Kernels, BinaryKernels) {
  const std::tuple<const char*, BinaryKernel, double (*)(double, double)> zips[] = {
      {"add", set.add, [](double a, double b) { return a + b; }},
      {"sub", set.sub, [](double a, double b) { return a - b; }},
      {"mul", set.mul, [](double a, double b) { return a * b; }},
      {"div", set.div, [](double a, double b) { return a / b; }},
      {"minimum", set.minimum, [](double a, double b) { return std::isnan(b) ? b : std::min(a, b); }},
      {"maximum", set.maximum, [](double a, double b) { return std::isnan(b) ? b : std::max(a, b); }}};
  std::vector<std::pair<Floats, Floats>> operands(1);
  for (const float a : specials())
    for (const float b : specials()) operands[0].first.push_back(a), operands[0].second.push_back(b);
  for (const int64_t count : counts_and({0})) operands.emplace_back(reals(count), reals(count));
  for (const auto& [name, kernel, reference] : zips)
    for (const auto& [left, right] : operands)
      for (int steps = 0; steps < 4; ++steps) {
        const int64_t count = left.size(), a_step = steps & 1, b_step = steps >> 1;
        const auto a = guard(a_step ? left : reals(1)), b = guard(b_step ? right : reals(1));
        Doubles want;
        for (int64_t k = 0; k < count; ++k) want.push_back(reference(a[k * a_step], b[k * b_step]));
        for (int over = 0; over < 3; ++over) {
          if (over && !(steps & over)) continue;
          const auto y = over == 0 ? output(count) : guard(over == 1 ? left : right);
          kernel(over == 1 ? y : a, a_step, over == 2 ? y : b, b_step, count, y);
          ASSERT_TRUE(near(y.values(), want)) << name << ", steps " << steps << ", over operand " << over;
        }
      }
}

TEST_P(Kernels, UnaryKernels) {
  // Tolerances are relative, in units of FLT_EPSILON. The exponential magnifies the rounding of gelu_tanh's cubic.
  const std::tuple<const char*, UnaryKernel, double, double (*)(double)> maps[] = {
      {"abs", set.abs, 0, [](double x) { return std::abs(x); }},
      {"neg", set.neg, 0, [](double x) { return -x; }},
      {"sqrt", set.sqrt, 0, [](double x) { return std::sqrt(x); }},
      {"rsqrt", set.rsqrt, 1, [](double x) { return 1 / std::sqrt(x); }},
      {"exp", set.exp, 2, [](double x) { return std::exp(x); }},
      {"sigmoid", set.sigmoid, 3, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"tanh", set.tanh, 3, [](double x) { return std::tanh(x); }},
      {"gelu", set.gelu, 8, [](double x) { return x * (x < -12 ? 0 : 0.5 * std::erfc(-x / std::numbers::sqrt2)); }},
      {"gelu_tanh", set.gelu_tanh, 200,
       [](double x) {
         const double u = std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x);
         return x * (x < -9.5 ? 0 : 1 / (1 + std::exp(-u)));
       }},
      {"silu", set.silu, 4, [](double x) { return x / (1 + std::exp(-x)); }},
      {"hardswish", set.hardswish, 2, [](double x) { return x * (clamped(x + 3, 0, 6) / 6); }},
      {"hardsigmoid", set.hardsigmoid, 2, [](double x) { return clamped(x + 3, 0, 6) / 6; }}};
  std::vector<Floats> inputs{specials(), reals(1001, -110, 110), reals(1001, -15, 15), reals(301), reals(51, 0, 1e-9)};
  for (const int64_t count : counts_and({0})) inputs.push_back(reals(count, -4, 4));
  for (const auto& [name, kernel, tolerance, reference] : maps)
    for (const Floats& input : inputs) {
      const auto x = guard(input), y = output(input.size());
      const Doubles want = mapped(input, reference);
      kernel(x, input.size(), y);
      kernel(x, input.size(), x);
      // A subnormal factor has few digits.
      const double floor = tolerance > 0 ? 100 * FLT_TRUE_MIN : 0;
      EXPECT_TRUE(near(y.values(), want, tolerance * FLT_EPSILON, floor)) << name;
      EXPECT_TRUE(near(x.values(), mapped(y.values(), [](double same) { return same; }))) << name << " in place";
    }
}

TEST_P(Kernels, GeluFadesToZeroWithoutSubnormalResults) {
  const Floats input = reals(2001, -16, -8);
  for (const UnaryKernel kernel : {set.gelu, set.gelu_tanh}) {
    const auto y = output(input.size());
    kernel(guard(input), input.size(), y);
    EXPECT_EQ(std::ranges::count_if(y.values(), [](float x) { return std::fpclassify(x) == FP_SUBNORMAL; }), 0);
  }
}

TEST_P(Kernels, Clamp) {
  for (const int64_t count : counts_and({0, -1})) {
    const Floats input = count < 0 ? specials() : reals(count);
    const auto y = output(input.size());
    set.clamp(guard(input), input.size(), -0.25F, 0.5F, y);
    EXPECT_TRUE(near(y.values(), mapped(input, [](double x) { return clamped(x, -0.25, 0.5); })));
  }
}

TEST_P(Kernels, QuantizingRoundsHalfToEvenAndNanGivesTheMinimum) {
  std::vector<Floats> inputs{specials(), integers(999, -600, 600)};  // A quarter of these are ties.
  for (const int64_t count : counts_and({0})) inputs.push_back(reals(count, -1100, 1100));
  for (const Floats& input : inputs)
    for (const float zero_point : {-128.0F, 3.0F, 127.0F}) {
      const int64_t count = input.size();
      const Quantization r{.inverse_scale = 0.25F, .min = -128 - zero_point, .max = 127 - zero_point};
      const Doubles levels =
          mapped(input, [&](double x) { return std::isnan(x) ? r.min : std::nearbyint(clamped(x / 4, r.min, r.max)); });
      const auto x = guard(input), rounded = output(count);
      const auto bytes = guard(std::vector<int8_t>(count));
      const auto shorts = guard(std::vector<int16_t>(count));
      set.fake_quantize(x, count, r, 0.3F, rounded);
      set.quantize(x, count, r, zero_point, bytes);
      set.quantize_i16(x, count, r, shorts);
      EXPECT_TRUE(near(rounded.values(), mapped(levels, [](double level) { return level * 0.3F; })));
      EXPECT_TRUE(near(as_floats(bytes), mapped(levels, [&](double level) { return level + zero_point; })));
      EXPECT_TRUE(near(as_floats(shorts), levels));
    }
}

TEST_P(Kernels, DequantizeAndWiden) {
  for (const int64_t count : counts_and({0, 2001}))
    for (const int16_t zero_point : {-128, 3, 127}) {
      const auto x = guard(integers<int8_t>(count, -128, 127));
      const auto y = output(count);
      const auto shorts = guard(std::vector<int16_t>(count));
      set.dequantize(x, count, zero_point, 0.3F, y);
      set.widen(x, count, zero_point, shorts);
      EXPECT_TRUE(near(y.values(), mapped(x.values(), [&](double level) { return (level - zero_point) * 0.3F; })));
      EXPECT_TRUE(near(as_floats(shorts), mapped(x.values(), [&](double level) { return level - zero_point; })));
    }
}

TEST_P(Kernels, ExtremesWidenTheRangeAndSkipNans) {
  const auto range = [&](const Floats& x, float low, float high) {
    set.extremes(guard(x), x.size(), low, high);
    return Floats{low, high};
  };
  EXPECT_EQ(range({}, 1, 2), (Floats{1, 2}));
  EXPECT_EQ(range(specials(), 1, 2), (Floats{-INFINITY, INFINITY}));
  for (const int64_t count : counts())
    for (int64_t at = 0; at < count; ++at) {
      Floats x(count, NAN);
      x[at] = 5;
      EXPECT_EQ(range(x, INFINITY, -INFINITY), (Floats{5, 5}));
      x = reals(count, 2, 3);
      x[at] = 5;
      EXPECT_EQ(range(x, 1, 2), (Floats{1, 5}));
      x[at] = -5;
      EXPECT_EQ(range(x, 1, 4), (Floats{-5, 4}));
    }
}

TEST_P(Kernels, ExponentialsAndLogSoftmax) {
  for (const int64_t count : counts_and({2048, 4099}))
    for (const double center : {0, -1000, 1000})
      for (const bool in_place : {false, true}) {
        Floats input = reals(count, center - 8, center + 8);
        if (count > 2) input[1] = -INFINITY;
        if (center > 0) input.back() = 1012;
        const double top = *std::max_element(input.begin(), input.end());
        double halved = 0, total = 0;
        for (const double x : input) halved += std::exp((x - top) / 2), total += std::exp(x - top);

        const auto x = guard(input), y = in_place ? x : output(count);
        EXPECT_NEAR(set.exponentials(x, count, 0.5F, y), halved, 2e-6 * halved) << count;
        EXPECT_TRUE(near(y.values(), mapped(input, [&](double v) { return std::exp((v - top) / 2); }), 1e-6));
        std::copy(input.begin(), input.end(), x.data());
        set.log_softmax(x, count, y);
        EXPECT_TRUE(near(y.values(), mapped(input, [&](double v) { return v - top - std::log(total); }), 2e-7, 3e-7));
      }
}

TEST_P(Kernels, ExponentialsOfMaskedRowsAndNans) {
  for (const int64_t count : counts()) {
    const auto y = output(count);
    EXPECT_EQ(set.exponentials(guard(Floats(count, -INFINITY)), count, 1, y), 0);
    EXPECT_EQ(y.values(), Floats(count, 0));
    for (int64_t at = 0; at < count; ++at) {
      const auto x = guard(Floats(count, -81));  // Whose exponential is just under 1e-35.
      Floats one_hot(count);
      x[at] = 0, one_hot[at] = 1;
      EXPECT_EQ(set.exponentials(x, count, 1, y), 1);
      EXPECT_EQ(y.values(), one_hot);
      for (const float poison : {NAN, INFINITY}) {
        x[at] = poison;
        EXPECT_TRUE(std::isnan(set.exponentials(x, count, 1, y)) && std::isnan(y[at])) << at << " of " << count;
        set.log_softmax(x, count, y);
        EXPECT_TRUE(near(y.values(), Doubles(count, NAN)));
      }
    }
  }
}

TEST_P(Kernels, Norm) {
  // Plain rows; then those that floats cannot sum: far from zero, huge, tiny, constant and NaN.
  const std::tuple<double, double, double> rows[] = {{-1, 2, 1e-5},          {1000, 1001, 1e-5}, {-1e30, 1e30, 1e-5},
                                                     {-1e-25, 1e-25, 1e-60}, {7, 7, 1e-5},       {NAN, NAN, 1e-5}};
  for (const int64_t count : counts_and({768, 8193}))
    for (const auto& [low, high, epsilon] : rows)
      for (int parts = 0; parts < 8; parts += count > 8192 ? 7 : 1) {
        const bool centered = parts & 1, scaled = parts & 2, shifted = parts & 4;
        const auto x = guard(reals(count, low, high)), gain = guard(reals(count)), bias = guard(reals(count));
        double total = 0, squares = 0;
        for (int64_t k = 0; k < count; ++k) total += x[k];
        const double mean = centered ? total / count : 0;
        for (int64_t k = 0; k < count; ++k) squares += (x[k] - mean) * (x[k] - mean);
        Doubles want;
        for (int64_t k = 0; k < count; ++k)
          want.push_back((x[k] - mean) / std::sqrt(squares / count + epsilon) * (scaled ? gain[k] : 1) +
                         (shifted ? bias[k] : 0));
        const auto y = output(count);
        set.norm(x, count, centered, epsilon, scaled ? gain.data() : nullptr, shifted ? bias.data() : nullptr, y);
        ASSERT_TRUE(near(y.values(), want, 1e-6, 1e-6)) << "from " << low << ", parts " << parts;
      }
}

TEST_P(Kernels, SumKeepsWhatFloatsWouldLose) {
  for (const int64_t count : counts_and({0, 7, 8, 9, 1001})) {
    const auto x = guard(integers(count, -9, 9));
    if (count > 0) x[0] = 0x1p40F;
    double want = 0;
    for (int64_t k = 0; k < count; ++k) want += x[k];
    EXPECT_EQ(set.sum(x, count), want);
  }
  EXPECT_TRUE(std::isnan(set.sum(guard(Floats{1, NAN}), 2)));
}

TEST_P(Kernels, SumRows) {
  for (const int64_t columns : counts())
    for (const int64_t rows : {0, 1, 2, 63, 64, 65, 131}) {
      const int64_t stride = columns + 3;
      const auto x = guard(integers(extent(rows, columns, stride), -99, 99)), y = output(columns);
      if (rows == 65) x[64 * stride] = NAN;
      Doubles want(columns);
      for (int64_t i = 0; i < rows; ++i)
        for (int64_t j = 0; j < columns; ++j) want[j] += x[i * stride + j] * 0.25;
      set.sum_rows(x, stride, rows, columns, 0.25F, y);
      ASSERT_TRUE(near(y.values(), want)) << rows << " rows";
    }
}

TEST_P(Kernels, Pools) {
  for (const int64_t channels : counts())
    for (const int64_t taps : {1, 2, 9, 70})
      for (const float odd : {-1.0F, NAN, INFINITY, -INFINITY}) {
        std::vector<Guarded<float>> pixels;
        for (int64_t t = 0; t < taps; ++t) pixels.push_back(guard(reals(channels, -2, -1)));
        pixels[taps / 2][channels - 1] = odd;
        Doubles top(channels, -INFINITY), mean(channels);
        for (int64_t c = 0; c < channels; ++c) {
          for (const float* x : pixels) top[c] = std::isnan(x[c]) || x[c] > top[c] ? x[c] : top[c], mean[c] += x[c];
          mean[c] /= taps;
        }
        const auto window = guard(std::vector<const float*>(pixels.begin(), pixels.end()));
        const auto y = output(channels);
        set.max_pool(window, taps, channels, y);
        ASSERT_TRUE(near(y.values(), top)) << taps << " taps";
        set.average_pool(window, taps, channels, y);
        ASSERT_TRUE(near(y.values(), mean, 2 * FLT_EPSILON)) << taps << " taps";
      }
}

}  // namespace
}  // namespace ptec::kernels
