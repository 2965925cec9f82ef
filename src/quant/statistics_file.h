// The file of saved statistics, and how its entries find their values in a graph that may have changed since.
#pragma once

#include "base/file.h"
#include "quant/statistics_probe.h"

namespace ptec::inline quant {

struct SavedStatistics {
  static constexpr uint32_t newest_version = 3;
  // Reads any version, and refuses a damaged file. `graph` only bounds how much it may hold.
  static SavedStatistics read(const Bytes& file, const Graph& graph);
  void write(OutputFile& file) const;

  uint32_t version = newest_version;
  uint64_t graph_hash = 0;  // While the graph has this, the places stand, and nothing needs to be run.
  Statistics statistics;
  // Version 1 has neither of these.
  uint64_t weights_hash = 0;  // Of the source's own tensors, as they are stored.
  Fingerprints fingerprints;
};

struct RestoredStatistics {
  Statistics statistics;
  bool by_order = false;  // So the model is only likely to be the one that they were recorded on.
};
// The saved entries at their places in this model's graph. Refuses another model's. `weights_hash` may be slow.
RestoredStatistics restore(SavedStatistics saved, const Probed& model, const std::function<uint64_t()>& weights_hash);

}  // namespace ptec::inline quant
