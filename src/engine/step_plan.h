// Which steps a graph runs as, and when each result is needed.
#pragma once

#include "engine/guards.h"
#include "engine/kv_cache.h"
#include "engine/step.h"

namespace ptec::inline engine {

struct PlannedStep {
  const Node *node, *main;
  FastStep fast;  // If null, the node is an alias, puts into a KV cache, or runs on its reference kernel.
  Values reads;
  Size bytes;                    // Of a fast step's result.
  int last_use = 0;              // Of that, or of an alias of it.
  std::vector<Guard> guards;     // Of its node, and of those since the step before.
  int cache = -1;                // Which one it puts into, if any.
  bool overwrites = false;       // It is a Put that changes its first input.
  int slot = -1, alias_of = -1;  // Of its first result, and of the value whose memory that is.
  std::vector<int> dead;         // The slots that no later step needs.
};

struct StepPlan {
  std::vector<PlannedStep> steps;
  std::vector<KvCache> caches;
  std::vector<int> roots;  // By slot: the one whose memory it is.
  std::vector<std::pair<int, Tensor>> constants;
  uint64_t weight_bytes = 0;
};

// Only the first `kept` outputs have to last to the end. If the graph is a loop's body, its first `carried` inputs are
// those that its results replace.
StepPlan plan_steps(const Graph& graph, Planner planner, size_t kept, size_t carried = 0);

// Whether the node can do without its reference kernel, whatever lies around it.
bool runs_fast(const Node& node);

}  // namespace ptec::inline engine
