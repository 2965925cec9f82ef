#pragma once

#include <map>

#include "ir/pass.h"
#include "passes/debug_options.h"

namespace ptec::inline passes {

// In the order of a compile.
enum class Stage : uint8_t {
  substitute,  // Changes of meaning that the user has asked for.
  simplify,    // Knows no backend. It runs again wherever another pass leaves work for it.
  prepare,     // For a backend whose pieces of ops are calibrated too.
  calibrate,   // Just ahead of calibration.
  protect,     // Once the precision of each node is settled.
  lower,
  delegate,  // A step for each backend that has partitions.
  finish,    // For the kernels, which take whatever is left.
};

// Owns the passes of a compile, sorts them by what they declare, and can dump, time, verify and skip each.
class Pipeline {
 public:
  // It starts with the simplifying passes.
  explicit Pipeline(DebugOptions options = {});

  void add(Stage stage, Pass pass, int step = 0);
  // Refuses options that name no pass. A pass that names none, or an order that cannot be kept, is a Bug.
  void check() const;
  // On the graph and those nested in it, which it leaves simplified if it found them so.
  void run(Stage stage, Graph& graph, int step = 0) const;
  // In the order in which they run.
  std::vector<std::string> names(Stage stage, int step = 0) const;

 private:
  std::vector<Stage> stages_of(std::string_view name, const Pass& named_by) const;
  std::vector<Pass> scheduled(Stage stage, int step) const;
  bool run_pass(const Pass& pass, Graph& graph) const;

  DebugOptions options_;
  std::map<std::pair<Stage, int>, std::vector<Pass>> passes_;
};

// The simplifying passes, for a graph that is to be run or shown rather than compiled.
void optimize(Graph& graph);

}  // namespace ptec::inline passes
