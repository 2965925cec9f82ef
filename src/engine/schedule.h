#pragma once

#include "engine/executor.h"
#include "engine/step_plan.h"

namespace ptec::inline engine {

// One graph, ready to run: its steps, their packed weights, and when each result is needed. It never changes, so
// instances on different threads share it.
class Schedule {
 public:
  // The memory of one instance.
  struct Memory {
    std::shared_ptr<std::byte> arena;
    uint64_t size = 0;
    std::vector<uint64_t> offsets, capacities;  // By step.
    std::vector<std::byte*> data;               // By slot.
    Tensors held;                               // By slot: what is not in the arena.
    KvCacheMemory caches;
  };
  struct Context {
    Workers& workers;
    Session& session;
    const Executor::Observer* observe;
    std::vector<StepTime>* profile;
  };

  // It works on a copy of `source`, in the forms that the kernels take. If `observed`, every value is computed.
  // Weights are packed on all the CPUs if `in_parallel`. If it is a loop's body, its first `carried` inputs are those
  // that its results replace.
  Schedule(const Graph& source, const kernels::Set& kernels, bool observed, bool in_parallel, size_t carried = 0);
  Tensors run(const Tensors& inputs, Memory& memory, const Context& context) const;
  uint64_t weight_bytes() const { return plan_.weight_bytes; }

 private:
  void plan_arena(Memory& memory) const;
  Tensor tensor(Value x, const Memory& memory, const Session& session) const;
  Tensors run_steps(const Tensors& inputs, Memory& memory, const Context& context) const;
  void run_reference_step(const PlannedStep& step, Memory& memory, Session& session) const;

  const kernels::Set& kernels_;
  Graph graph_;
  size_t output_count_;
  std::multimap<int, Value> observed_;  // The source's values, by slot.
  StepPlan plan_;
};

}  // namespace ptec::inline engine
