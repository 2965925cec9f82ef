#pragma once

#include "ir/graph.h"

namespace ptec::inline engine {

// One step of one run. The elementwise ops that follow a layer are part of its step.
struct StepTime {
  Origin origin;
  std::string op;
  bool fast;          // If not, it ran on the reference kernel.
  double operations;  // As the plain way of doing it would count them. 0 unless it is a product of some kind.
  double start, seconds;
};

// Runs a graph on the fast kernels where there are any, and on the reference ones elsewhere.
// The results are the same for any number of threads. One executor serves one caller at a time.
class Executor {
 public:
  using Observer = std::function<void(Value, const Tensor&)>;
  // Packs the weights. 0 threads means every CPU. `observe` will see each input and each result that depends on one in
  // the top graph, on the calling thread, in memory that lasts only until it returns. The graph must outlive the
  // executor.
  explicit Executor(const Graph& graph, int threads = 0, Observer observe = {});
  // Shares the other's packed weights, and has threads and memory of its own.
  Executor(const Executor& other, int threads);
  ~Executor();

  // The session must hold the sizes that the inputs give.
  Tensors run(const Tensors& inputs, Session& session, std::vector<StepTime>* profile = nullptr);

  uint64_t weight_bytes() const;
  // The arena and the threads' scratch memory, as the runs so far have needed them.
  uint64_t working_bytes() const;
  int threads() const;

 private:
  struct Instance;
  std::unique_ptr<Instance> instance_;
};

// The name of the instruction set in use, and the most f32 operations that this many threads do with it in a second.
std::string instruction_set();
double peak_operations(int threads);

}  // namespace ptec::inline engine
