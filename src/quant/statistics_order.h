// Migrates statistics of version 1, whose entries have only their places in a graph that is no longer made.
#pragma once

#include "quant/statistics.h"

namespace ptec::inline quant {

// Pairs the entries with the graph's layers and values by their order and sizes, and keeps those that bear the pairing
// out. Nothing if the layers are others, or if their weights cannot be seen to give what was recorded.
std::optional<Statistics> match_by_order(const Statistics& saved, const Graph& graph);

}  // namespace ptec::inline quant
