#include "quant/sensitivity.h"

#include <algorithm>
#include <cmath>

#include "base/process.h"
#include "engine/executor.h"
#include "quant/figures.h"

namespace ptec::inline quant {
namespace {

// A NaN counts as a great deal of noise, so that it can be added and compared.
double noise_share(double snr) { return snr > -60 ? std::pow(10, -snr / 10) : 1e6; }

// Layers that follow one another.
struct LayerGroup {
  std::span<const int> layers;
  double noise = 0;
};

class GroupMeter {
 public:
  GroupMeter(const Graph& graph, Applier& applier, const Assignment& assignment, const Samples& samples)
      : applier_(applier),
        assignment_(assignment),
        samples_(samples),
        results_(smooth_results(graph)),
        reference_(graph, results_, samples, run_with({})) {}

  LayerGroup measure(std::span<const int> layers) {
    LayerGroup group{layers};
    for (const Figure& figure : reference_.figures(run_with(layers))) group.noise += noise_share(figure.snr);
    return group;
  }

 private:
  // The ops around the layers have 16 bits, if they are quantized at all, and so add next to nothing.
  std::vector<Tensors> run_with(std::span<const int> layers) {
    Assignment only{.least_bits = 16};
    for (const int layer : layers) only.layers[layer] = assignment_.layers.at(layer);
    return run_samples(*applier_.apply(only, results_), samples_, samples_.count);
  }

  Applier& applier_;
  const Assignment& assignment_;
  const Samples& samples_;
  Values results_;
  Reference reference_;
};

}  // namespace

LocalNoise local_noise(const Graph& graph, Applier& applier, const Ladders& ladders, const Tensors& inputs) {
  LocalNoise noise;
  for (const auto& [layer, ladder] : ladders) noise[layer].resize(ladder.size());
  std::map<int, Tensors> quantized;
  Session session;
  ptec::bind(session, graph, inputs);
  Executor(graph, 0, [&](Value x, const Tensor& data) {
    allow_interrupt();
    if (const auto waiting = quantized.extract(x.producer().id()))
      for (size_t k = 0; k < waiting.mapped().size(); ++k) {
        Noise difference;
        difference.add(data, waiting.mapped()[k]);
        noise[waiting.key()][k] = noise_share(difference.decibels());
      }
    for (const auto& [user, input] : x.uses()) {
      if (!ladders.contains(user->id())) continue;
      for (const Precision& precision : ladders.at(user->id())) {
        Session alone{session.sizes};
        quantized[user->id()].push_back(Executor(*applier.apply_alone(*user, precision), 1).run({data}, alone)[0]);
      }
    }
  }).run(inputs, session);
  return noise;
}

std::map<int, double> output_noise(const Graph& graph, Applier& applier, const Assignment& assignment,
                                   const LocalNoise& local, const Samples& samples, size_t runs) {
  std::vector<int> layers;
  for (const Node* node : graph.nodes())
    if (assignment.layers.contains(node->id())) layers.push_back(node->id());
  GroupMeter meter(graph, applier, assignment, samples);
  std::vector<LayerGroup> groups;
  size_t done = 0;
  const auto add_group = [&](std::span<const int> members) {
    groups.push_back(meter.measure(members));
    samples.progress("ranking layers", ++done, std::min(runs, layers.size()));
  };
  const size_t pieces = layers.size() <= runs ? layers.size() : runs / 4 * 2;
  for (size_t k = 0; k < pieces; ++k) {
    const size_t first = layers.size() * k / pieces, end = layers.size() * (k + 1) / pieces;
    add_group(std::span(layers).subspan(first, end - first));
  }
  // The noisiest group is halved, again and again, which finds a guilty layer among hundreds.
  while (done + 2 <= runs && groups.size() < layers.size()) {
    const auto divisible_noise = [](const LayerGroup& group) { return group.layers.size() > 1 ? group.noise : -1; };
    const auto noisiest = std::ranges::max_element(groups, {}, divisible_noise);
    const std::span<const int> members = noisiest->layers;
    groups.erase(noisiest);
    add_group(members.first(members.size() / 2));
    add_group(members.subspan(members.size() / 2));
  }
  std::map<int, double> noise;
  const auto own_noise = [&](int layer) { return std::max(local.at(layer).front(), 1e-20); };
  for (const LayerGroup& group : groups) {
    double total = 0;
    for (const int layer : group.layers) total += own_noise(layer);
    for (const int layer : group.layers) noise[layer] = group.noise * own_noise(layer) / total;
  }
  return noise;
}

}  // namespace ptec::inline quant
