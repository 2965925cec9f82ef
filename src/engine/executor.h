#pragma once

#include "ir/graph.h"

namespace ptec {

// Runs a graph on the fast kernels where there are any, and on the reference ones elsewhere.
// The results are the same for any number of threads.
class Executor {
 public:
  using Observer = std::function<void(Value, const Tensor&)>;
  // Runs the graph as it is, without rewriting it; loads constants and packs weights once. 0 means every CPU.
  // The graph must outlive the executor, unchanged.
  explicit Executor(const Graph& graph, int threads = 0);
  ~Executor();

  // The session must hold the sizes that the inputs give.
  // `observe` sees each graph input and each non-constant node result of the top graph, on the calling thread.
  Tensors run(const Tensors& inputs, Session& session, const Observer& observe = {});

 private:
  struct Plan;
  std::unique_ptr<Plan> plan_;
};

}  // namespace ptec
