#pragma once

#include "engine/executor.h"
#include "engine/guards.h"
#include "engine/kv_cache.h"
#include "engine/step.h"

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
  uint64_t weight_bytes() const { return weight_bytes_; }

 private:
  struct Step {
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
  void plan_lifetimes();
  void plan_arena(Memory& memory) const;
  Tensor tensor(Value x, const Memory& memory, const Session& session) const;
  Tensors run_steps(const Tensors& inputs, Memory& memory, const Context& context) const;
  void run_reference_step(const Step& step, Memory& memory, Session& session) const;

  const kernels::Set& kernels_;
  Graph graph_;
  size_t output_count_;
  std::multimap<int, Value> observed_;  // The source's values, by slot.
  std::vector<Step> steps_;
  std::vector<KvCache> caches_;
  std::vector<int> roots_;  // By slot: the one whose memory it is.
  std::vector<std::pair<int, Tensor>> constants_;
  uint64_t weight_bytes_ = 0;
};

// Rewrites the graph into the forms that have fast steps. Its bodies are left alone.
void lower_for_engine(Graph& graph);

}  // namespace ptec::inline engine
