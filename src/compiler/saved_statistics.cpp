#include "compiler/saved_statistics.h"

#include <algorithm>

#include "formats/checkpoint/checkpoint.h"
#include "formats/pt2/pt2.h"
#include "formats/sniff.h"

namespace ptec::inline compiler {
namespace {

std::vector<StoredTensor> stored_weights(const std::string& path) {
  std::vector<StoredTensor> tensors;
  if (checkpoint::is_checkpoint(path)) {
    const checkpoint::Checkpoint model = checkpoint::read(path);
    for (const auto& [name, tensor] : model.tensors) tensors.push_back(tensor);
    for (const auto& [module, lora] : model.loras)
      for (const auto& part : {lora.a, lora.b, lora.bias, lora.magnitude})
        if (part) tensors.push_back(*part);
    return tensors;
  }
  const pt2::Program program = pt2::read(map_file(path));
  for (const auto& [name, weight] : program.weights) {
    if (weight.tensor) tensors.push_back(*weight.tensor);
    for (const auto& [attribute, part] : weight.parts) tensors.push_back(part);
  }
  return tensors;
}

// Saved files depend on this very number. So it is of the set of CRC-32s alone, which no importer has a say in.
uint64_t stored_weights_hash(const std::string& path) {
  std::set<uint32_t> distinct;
  for (const StoredTensor& tensor : stored_weights(path)) distinct.insert(tensor.storage->checksum());
  const std::vector<uint32_t> checksums(distinct.begin(), distinct.end());
  return hash_bytes(std::as_bytes(std::span(checksums)));
}

std::vector<const Node*> layers_without_entry(const Statistics& statistics, const Graph& graph) {
  const std::vector<uint32_t> place = places(graph);
  std::vector<const Node*> layers = weighing_layers(graph);
  std::erase_if(layers, [&](const Node* layer) {
    return layer->input().constant() || statistics.channels.contains(place[layer->output().id()]);
  });
  return layers;
}

}  // namespace

Statistics StatisticsUse::load(const std::string& path, bool fills_gaps) {
  const Bytes file = map_file(path);
  RestoredStatistics restored = within(path, [&] {
    if (sniff(file) != FileKind::unknown)
      throw wrong_kind(file, "a file of ptec's statistics", "write one with --calibrate and --save-statistics");
    return restore(SavedStatistics::read(file, model.graph), model, [&] { return stored_weights_hash(model_path); });
  });
  Statistics& statistics = restored.statistics;
  if (restored.by_order)
    warnings.push_back(fmt::format(
        "{} is of version 1, and for another form of the graph, so its entries were matched by their order. They agree "
        "with this model's weights, as those of a lightly tuned one might; if it is this model's, --save-statistics "
        "writes it in a form that lasts",
        printable(path)));
  const std::vector<const Node*> unknown = layers_without_entry(statistics, model.graph);
  if (fills_gaps && (!statistics.missing.empty() || !unknown.empty())) {
    Statistics fresh = calibrate(model.graph, samples, {true, true, model.every_position});
    statistics.histograms.merge(fresh.histograms);
    statistics.channels.merge(fresh.channels);
    warnings.push_back(fmt::format("{} has no entry for {}, so those were calibrated on the samples", printable(path),
                                   counted(std::ssize(statistics.missing) + std::ssize(unknown), "value")));
    statistics.missing.clear();
  } else if (!unknown.empty()) {
    warnings.push_back(fmt::format(
        "{} has no entry for the input of {}, such as {}, so those weights are only rounded; add --calibrate",
        printable(path), counted(std::ssize(unknown), "layer"), printable(to_string(unknown[0]->origin()))));
  }
  return std::move(statistics);
}

void StatisticsUse::save(const Statistics& statistics, OutputFile& file) {
  const SavedStatistics saved{.graph_hash = graph_hash(model.graph),
                              .statistics = statistics,
                              .weights_hash = stored_weights_hash(model_path),
                              .fingerprints = take_fingerprints(model, samples.load(0), statistics)};
  if (saved.fingerprints.values.empty())
    warnings.emplace_back(
        "the model takes no made-up input and has no example, so a later ptec may refuse its saved statistics; export "
        "it with example inputs");
  saved.write(file);
}

}  // namespace ptec::inline compiler
