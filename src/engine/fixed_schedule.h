#pragma once

#include "engine/step_plan.h"

namespace ptec::inline engine {

// A graph of fast steps alone, whose memory is planned once, for its largest sizes, and lent by the caller. A call
// allocates nothing once the workers' scratch buffers have grown to it. It serves one caller at a time.
class FixedSchedule {
 public:
  // Refuses a node with no fast step. It empties the graph, to let go of the weights that it has packed.
  FixedSchedule(Body graph, SharedWeights& shared);
  uint64_t arena_bytes() const { return arena_bytes_; }

  // Refuses sizes that do not fit together, naming the layer.
  void check(const Bindings& sizes) const;
  // After that, with memory of the graph's types. A Put whose result lies where its first input does is done in place.
  void run(std::span<std::byte* const> inputs, std::span<std::byte* const> outputs, const Bindings& sizes,
           std::byte* arena, Workers& workers);

 private:
  struct Output {
    int slot;
    Size bytes;
  };
  // Where a fast step's result goes.
  struct Place {
    int output = -1;
    uint64_t offset = 0;  // In the arena, if it is no output.
  };
  void collect_guards();
  void plan_places();

  const kernels::Set& kernels_;
  Body graph_;  // The steps hold its values and nodes.
  StepPlan plan_;
  std::vector<Guard> guards_;
  std::vector<Output> outputs_;
  std::vector<Place> places_;  // By step.
  uint64_t arena_bytes_ = 0;
  std::vector<std::byte*> data_;  // By slot.
};

}  // namespace ptec::inline engine
