#include "quant/sensitivity.h"

#include <algorithm>

#include "base/process.h"
#include "engine/executor.h"
#include "quant/snr.h"

namespace ptec::inline quant {
namespace {

struct LayerGroup {
  std::span<const int> layers;
  double noise = 0;
};

// The layers by their modules' paths without the numbers, such as layers..mlp.up_proj. None unless blocks repeat.
std::vector<std::vector<int>> like_layers(const Graph& graph, const Assignment& assignment) {
  constexpr size_t most_kinds = 16;
  std::map<std::string, std::vector<int>> by_name;
  for (const Node* node : graph.nodes()) {
    std::string name = node->origin().module;
    std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
    if (assignment.layers.contains(node->id())) by_name[name].push_back(node->id());
  }
  std::vector<std::vector<int>> kinds;
  if (by_name.size() > 1 && by_name.size() <= most_kinds)
    for (auto& [name, layers] : by_name) kinds.push_back(std::move(layers));
  return kinds;
}

// Scales the estimates so that those of each group add up to what was measured for it.
void fit_to(const std::vector<LayerGroup>& groups, std::map<int, double>& noise) {
  for (const LayerGroup& group : groups) {
    double total = 0;
    for (const int layer : group.layers) total += noise.at(layer);
    for (const int layer : group.layers) noise.at(layer) *= std::max(group.noise, 1e-30) / total;
  }
}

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

std::map<int, double> output_noise(const Graph& graph, const NoiseMeter& meter, const Assignment& assignment,
                                   const LocalNoise& local, size_t runs, const Samples::Progress& progress) {
  std::vector<int> layers;
  for (const Node* node : graph.nodes())
    if (assignment.layers.contains(node->id())) layers.push_back(node->id());
  std::vector<std::vector<int>> kinds;
  if (layers.size() > runs) kinds = like_layers(graph, assignment);
  size_t done = 0;
  const auto measure = [&](std::span<const int> members) {
    // The ops around the layers have 16 bits, if they are quantized at all, and so add next to nothing.
    Assignment only{.least_bits = 16};
    for (const int layer : members) only.layers[layer] = assignment.layers.at(layer);
    const LayerGroup group{members, meter(only)};
    progress("ranking layers", ++done, std::min(runs, layers.size()) + kinds.size());
    return group;
  };
  std::vector<LayerGroup> groups;
  const auto add_group = [&](std::span<const int> members) { groups.push_back(measure(members)); };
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
  std::vector<LayerGroup> groups_by_kind;
  for (const std::vector<int>& kind : kinds) groups_by_kind.push_back(measure(kind));
  std::map<int, double> noise;
  for (const int layer : layers) noise[layer] = std::max(local.at(layer).front(), 1e-20);
  // Iterative proportional fitting, which settles in a few rounds.
  for (int round = 0; round < 8; ++round) {
    fit_to(groups_by_kind, noise);
    fit_to(groups, noise);
  }
  return noise;
}

}  // namespace ptec::inline quant
