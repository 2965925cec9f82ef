#include "quant/noise_meter.h"

#include <algorithm>
#include <cmath>

#include "engine/executor.h"
#include "ops/shape.h"
#include "quant/divergence.h"
#include "quant/figures.h"
#include "quant/head.h"

namespace ptec::inline quant {
namespace {

constexpr double most_noise = 1e6;

class DivergenceMeter {
 public:
  DivergenceMeter(const Graph& graph, Applier& applier, Samples samples)
      : applier_(applier), samples_(std::move(samples)), head_(find_head(graph)) {
    const Tensor rows = head_inputs({.least_bits = 16});
    Values operands{float_head_.add_input({DType::f32, shape_of(rows.sizes())})};
    for (const Value x : std::span(head_.layer->inputs()).subspan(1))
      operands.push_back(float_head_.add(*x.constant()));
    float_head_.set_outputs({add_op(head_.layer->op(), operands)});
    exact_ = log_probabilities(float_executor_.emplace(float_head_), rows);
  }

  double measure(const Assignment& only) {
    const Tensor rows = head_inputs(only);
    const auto precision = only.layers.find(head_.layer->id());
    if (precision == only.layers.end()) return divergence(log_probabilities(float_executor_.value(), rows));
    const Body quantized = applier_.apply_alone(*head_.layer, precision->second, float_head_.inputs()[0].type());
    Executor executor(*quantized);
    return divergence(log_probabilities(executor, rows));
  }

 private:
  // As [positions of all the calls, width].
  Tensor head_inputs(const Assignment& only) const {
    std::vector<float> all;
    for (const Tensors& results : run_samples(*applier_.apply(only, {head_.source}), samples_, samples_.count))
      std::ranges::copy(head_.input(results[0]).values<float>(), std::back_inserter(all));
    const int64_t width = head_.source.size(-1).value();
    return Tensor(DType::f32, {std::ssize(all) / width, width}).assign(all);
  }

  static Tensor log_probabilities(Executor& head, const Tensor& rows) {
    Session session;
    return to_log_probabilities(head.run({rows}, session)[0]);
  }

  double divergence(const Tensor& quantized) const {
    const double mean = mean_divergence(exact_, quantized);
    return mean < most_noise ? mean : most_noise;
  }

  Applier& applier_;
  Samples samples_;
  Head head_;
  Graph float_head_;
  std::optional<Executor> float_executor_;
  Tensor exact_;
};

}  // namespace

double noise_share(double snr) { return snr > -60 ? std::pow(10, -snr / 10) : most_noise; }

NoiseMeter energy_meter(const Graph& graph, Applier& applier, const Samples& samples) {
  const Values results = smooth_results(graph);
  const auto run = [&applier, samples, results](const Assignment& only) {
    return run_samples(*applier.apply(only, results), samples, samples.count);
  };
  return [run, reference = Reference(graph, results, samples, run({.least_bits = 16}))](const Assignment& only) {
    double noise = 0;
    for (const Figure& figure : reference.figures(run(only))) noise += noise_share(figure.snr);
    return noise;
  };
}

NoiseMeter divergence_meter(const Graph& graph, Applier& applier, const Samples& samples) {
  // Logits that are scaled or capped after the head are not those that it gives.
  Value logits = graph.outputs().at(0);
  while (logits.from<Reshape>()) logits = logits.producer().input();
  if (&logits.producer() != find_head(graph).layer) return energy_meter(graph, applier, samples);
  return std::bind_front(&DivergenceMeter::measure, std::make_shared<DivergenceMeter>(graph, applier, samples));
}

}  // namespace ptec::inline quant
