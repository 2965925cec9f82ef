// Bias correction: cancels the mean error that quantizing the weights causes.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/conv.h"
#include "quant/hadamard.h"
#include "quant/technique.h"

namespace ptec::inline quant {
namespace {

// The sum of (a[k] - b[k]) * c[k], in lanes so that it is vectorized.
float weighted_difference(std::span<const float> a, const float* b, const float* c) {
  constexpr size_t lanes = 8;
  float sums[lanes] = {};
  size_t k = 0;
  for (; k + lanes <= a.size(); k += lanes)
    for (size_t lane = 0; lane < lanes; ++lane) sums[lane] += (a[k + lane] - b[k + lane]) * c[k + lane];
  for (; k < a.size(); ++k) sums[0] += (a[k] - b[k]) * c[k];
  return std::accumulate(sums, sums + lanes, 0.0F);
}

// Whether one bias can make up for the error at every output. A transposed convolution's taps do not all reach each,
// and a window that lies in the padding has no error to make up for.
bool has_even_coverage(const Node& layer) {
  const auto* conv = layer.as<Conv>();
  if (!conv) return true;
  const Window& w = conv->window;
  return !conv->transposed && std::ranges::all_of(range(0, w.rank()), [&](int64_t k) {
    return std::max(w.before[k], w.after[k]) < w.span(k, layer.input(1).size(w.spatial_axis(k))).value();
  });
}

// A layer with no bias turns silence and empty rows into exact zeros, which later layers may count on.
bool has_bias(const Node& layer) { return layer.inputs().size() == 3 && layer.input(2).uniform() != 0.0; }

class BiasCorrection : public Technique {
 public:
  explicit BiasCorrection(const LayerInputs& inputs) : inputs_(inputs) {}

  void plan_weights(const LayerToQuantize& layer, WeightPlan& plan) override {
    const Channels* input = inputs_.of_unshared(layer.node);
    if (!input || input->count < fewest_rows || !has_bias(layer.node) || !has_even_coverage(layer.node)) return;
    const std::span<const float> divisors = plan.scaling.input_divisors;
    std::vector<float> means;
    for (size_t c = 0; c < input->sums.size(); ++c) {
      const auto mean = static_cast<float>(input->sums[c] / static_cast<double>(input->count));
      const float divisor = divisors.empty() ? 1 : divisors[c];
      means.push_back(std::isfinite(mean) ? mean / divisor : 0);
    }
    if (plan.scaling.mixed_channels != 0) hadamard(means, plan.scaling.mixed_channels);
    plan.bias_shift = [by_column = WeightMatrix(layer.node).by_column(means)](const QuantizedRow& row) {
      return weighted_difference(row.exact, row.dequantized.data(), &by_column[row.start]);
    };
  }

 private:
  // The mean of n rows adds an nth to the noise of new ones.
  static constexpr uint64_t fewest_rows = 8;

  const LayerInputs& inputs_;
};

}  // namespace

const TechniqueInfo techniques::bias_correction{
    .name = "bias-correction", .fits_samples = true, .make = make_technique<BiasCorrection>};

}  // namespace ptec::inline quant
