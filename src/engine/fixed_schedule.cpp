#include "engine/fixed_schedule.h"

#include <algorithm>
#include <set>

#include "passes/memory_plan.h"

namespace ptec::inline engine {

FixedSchedule::FixedSchedule(Body graph, SharedWeights& shared)
    : kernels_(kernels::chosen()), graph_(std::move(graph)), data_(graph_->value_limit()) {
  const std::vector<Node*> nodes = graph_->nodes();
  for (const Value x : graph_->inputs()) check_sizes(x.type().largest());
  for (const Node* node : nodes) {
    if (node->op().has(opaque | ordered) || !runs_fast(*node))
      throw Error("{}: the engine has no kernel for this {}", node->origin(), node->op().info().name);
    // Even a view that takes no memory, as steps multiply its sizes.
    check_sizes(node->output().type().largest());
  }
  plan_ = plan_steps(*graph_, {.kernels = kernels_, .in_parallel = false, .shared = &shared}, graph_->outputs().size());
  for (const auto& [slot, constant] : plan_.constants) data_[slot] = constant.data();
  for (const Value y : graph_->outputs()) outputs_.push_back({y.id(), y.type().count() * byte_size(y.dtype())});
  collect_guards();
  plan_places();
  graph_->set_outputs({});
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) graph_->erase(**node);
}

// All sizes are known from the start, so a call is refused before it has written anything. Most layers ask the same.
void FixedSchedule::collect_guards() {
  std::vector<Guard> all;
  for (const Node* node : graph_->nodes()) {
    for (const Size& size : node->output().shape())
      if (size.lower() < 0) all.push_back({.node = node, .left = 0, .right = size, .equal = false});
    add_guards(*node, all);
  }
  std::set<std::string> seen;
  for (const Guard& guard : all)
    if (seen.insert(fmt::format("{} {} {}", guard.left, guard.equal, guard.right)).second) guards_.push_back(guard);
}

void FixedSchedule::plan_places() {
  std::map<int, int> output_of_root;
  for (int k = 0; k < std::ssize(outputs_); ++k) output_of_root.emplace(plan_.roots[outputs_[k].slot], k);
  std::vector<Lifetime> lifetimes;
  int64_t total = 0;
  for (int k = 0; k < std::ssize(plan_.steps); ++k) {
    const PlannedStep& step = plan_.steps[k];
    ensure(step.fast || step.alias_of >= 0, "a node that runs fast alone does so in any graph");
    const auto output = output_of_root.find(step.slot);
    const Place& place = places_.emplace_back(Place{.output = output == output_of_root.end() ? -1 : output->second});
    const Type& type = step.node->output().type();
    const uint64_t bytes = step.fast && place.output < 0 ? align_up(type.largest_bytes(), 64) : 0;
    total = checked_add(total, static_cast<int64_t>(bytes));
    lifetimes.push_back({.size = bytes, .first = k, .last = std::max(k, step.last_use)});
  }
  const MemoryPlan memory = plan_memory(lifetimes);
  for (size_t k = 0; k < places_.size(); ++k) places_[k].offset = memory.offsets[k];
  arena_bytes_ = memory.size;
}

void FixedSchedule::check(const Bindings& sizes) const {
  for (const Guard& guard : guards_) guard.check(sizes);
}

void FixedSchedule::run(std::span<std::byte* const> inputs, std::span<std::byte* const> outputs, const Bindings& sizes,
                        std::byte* arena, Workers& workers) {
  for (size_t k = 0; k < inputs.size(); ++k) data_[graph_->inputs()[k].id()] = inputs[k];
  const Call call{.data = data_.data(), .sizes = sizes, .workers = workers, .kernels = kernels_};
  for (size_t k = 0; k < places_.size(); ++k) {
    const PlannedStep& step = plan_.steps[k];
    if (!step.fast) {
      data_[step.slot] = data_[step.alias_of];
      continue;
    }
    data_[step.slot] = places_[k].output >= 0 ? outputs[places_[k].output] : arena + places_[k].offset;
    if (call(step.bytes) == 0) continue;
    try {
      step.fast(call);
    } catch (const Error& error) {
      throw error.within(to_string(step.main->origin()));
    }
  }
  // An input, a constant, or a result that is several outputs.
  for (size_t k = 0; k < outputs.size(); ++k)
    if (const std::byte* result = data_[outputs_[k].slot]; result != outputs[k] && call(outputs_[k].bytes) > 0)
      std::memmove(outputs[k], result, call(outputs_[k].bytes));
  workers.level_workspaces();
}

}  // namespace ptec::inline engine
