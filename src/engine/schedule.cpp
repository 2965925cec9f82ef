#include "engine/schedule.h"

#include <algorithm>
#include <utility>

#include "base/pages.h"
#include "base/process.h"
#include "base/stopwatch.h"
#include "engine/lower.h"
#include "ir/interpret.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "passes/masks.h"
#include "passes/memory_plan.h"

namespace ptec::inline engine {
namespace {

// Floating-point operations, as the plain way of doing the node would count them.
double operations(const Node& node, const Bindings& sizes) {
  const auto count = [&](const Size& size) { return static_cast<double>(size.evaluate(sizes)); };
  if (node.as<Conv>()) return 2 * count(node.output().type().count()) * count(product(node.input(1).shape(), 1));
  if (node.as<Linear>() || node.as<MatMul>())
    return 2 * count(node.output().type().count()) * count(node.input().size(-1));
  if (!node.as<Attention>()) return 0;
  const Value y = node.output();
  return 2 * count(product(y.shape(), 0, y.rank() - 1)) * count(node.input(1).size(-2)) *
         count(node.input().size(-1) + y.size(-1));
}

// With every value as an output, none can be folded into another's step.
Values copy_graph(const Graph& source, Graph& copy, bool observed) {
  Values copies(source.value_limit()), watched;
  for (const Value x : source.inputs()) copies[x.id()] = copy.add_input(x.type());
  const auto copies_of = [&](Values values) {
    for (Value& x : values) x = copies[x.id()];
    return values;
  };
  for (const Node* node : source.nodes()) {
    copy.set_origin(*node);
    const Node& made = copy.add_node(node->op(), copies_of(node->inputs()));
    for (size_t k = 0; k < made.outputs().size(); ++k) copies[node->output(k).id()] = made.output(k);
  }
  if (observed) watched = all_values(source);
  std::erase_if(watched, [](Value x) { return x.constant(); });
  Values outputs = source.outputs();
  outputs.insert(outputs.end(), watched.begin(), watched.end());
  copy.set_outputs(copies_of(outputs));
  return watched;
}

Tensor put_in_place(const Node& put, const Tensors& inputs, Session& session) {
  try {
    return put.as<Put>()->run_in_place({inputs, types_of(put.outputs()), session}, inputs[0]);
  } catch (const Error& error) {
    throw error.within(to_string(put.origin()));
  }
}

}  // namespace

Schedule::Schedule(const Graph& source, const kernels::Set& kernels, bool observed, bool in_parallel, size_t carried)
    : kernels_(kernels), output_count_(source.outputs().size()) {
  const Values watched = copy_graph(source, graph_, observed);
  lower_for_engine(graph_);
  for (size_t k = 0; k < watched.size(); ++k) observed_.emplace(graph_.outputs()[output_count_ + k].id(), watched[k]);
  plan_ = plan_steps(graph_, {.kernels = kernels, .in_parallel = in_parallel}, output_count_, carried);
}

void Schedule::plan_arena(Memory& memory) const {
  std::vector<Lifetime> lifetimes;
  for (int k = 0; k < std::ssize(plan_.steps); ++k)
    lifetimes.push_back(
        {.size = align_up(memory.capacities[k], 64), .first = k, .last = std::max(k, plan_.steps[k].last_use)});
  MemoryPlan plan = plan_memory(lifetimes);
  memory.arena = plan.size < 1 << 20 ? allocate(plan.size) : zeroed_pages(plan.size);
  memory.size = plan.size;
  memory.offsets = std::move(plan.offsets);
}

// It does not own memory that is in the arena.
Tensor Schedule::tensor(Value x, const Memory& memory, const Session& session) const {
  const Ints sizes = evaluate(x.shape(), session.sizes);
  const Tensor& held = memory.held[plan_.roots[x.id()]];
  if (held.data()) return held.reshaped(sizes);
  return {x.dtype(), sizes,
          Bytes(nullptr, {memory.data[x.id()], static_cast<size_t>(product(sizes) * byte_size(x.dtype()))})};
}

void Schedule::run_reference_step(const PlannedStep& step, Memory& memory, Session& session) const {
  const auto owned = [&](const Tensor& x) {
    const bool in_arena = x.data() >= memory.arena.get() && x.data() < memory.arena.get() + memory.size;
    return in_arena || memory.caches.holds(x.data()) ? x.clone() : x;
  };
  Tensors inputs;
  // State keeps what it is given.
  for (const Value x : step.reads)
    inputs.push_back(step.node->op().has(opaque | ordered) ? owned(tensor(x, memory, session))
                                                           : tensor(x, memory, session));
  const Tensors results =
      step.overwrites ? Tensors{put_in_place(*step.node, inputs, session)} : run_reference(*step.node, inputs, session);
  for (size_t k = 0; k < results.size(); ++k) {
    const int slot = step.node->output(k).id();
    memory.data[slot] = (memory.held[slot] = owned(results[k])).data();
  }
}

Tensors Schedule::run(const Tensors& inputs, Memory& memory, const Context& context) const {
  memory.caches.open(plan_.caches, context.session);
  try {
    Tensors outputs = run_steps(inputs, memory, context);
    memory.caches.commit(plan_.caches, context.session);
    return outputs;
  } catch (...) {
    memory.caches.undo();
    throw;
  }
}

Tensors Schedule::run_steps(const Tensors& inputs, Memory& memory, const Context& context) const {
  ensure(inputs.size() == graph_.inputs().size(), "a graph is run with one tensor for each input");
  Session& session = context.session;
  const auto hold = [&](int slot, const Tensor& data) { memory.data[slot] = (memory.held[slot] = data).data(); };
  if (memory.data.empty()) {
    memory.data.resize(graph_.value_limit() + 1);
    memory.held.resize(graph_.value_limit());
    for (const auto& [slot, data] : plan_.constants) hold(slot, data);
    for (const PlannedStep& step : plan_.steps)
      memory.capacities.push_back(step.bytes.is_static() ? step.bytes.value() : 0);
  }
  // A result that outgrows its place gets memory of its own for this call, and a larger place for the next.
  if (memory.offsets.empty()) plan_arena(memory);
  std::vector<std::pair<size_t, uint64_t>> outgrown;
  const auto observe = [&](const Values& values) {
    for (const Value x : values)
      for (auto [at, end] = observed_.equal_range(x.id()); at != end; ++at)
        (*context.observe)(at->second, tensor(x, memory, session));
  };
  for (size_t k = 0; k < inputs.size(); ++k) hold(graph_.inputs()[k].id(), inputs[k]);
  if (context.observe) observe(graph_.inputs());
  const Call call{.data = memory.data.data(), .sizes = session.sizes, .workers = context.workers, .kernels = kernels_};
  const Stopwatch watch;
  for (size_t k = 0; k < plan_.steps.size(); ++k) {
    const PlannedStep& step = plan_.steps[k];
    const Node& node = *step.node;
    allow_interrupt();
    for (const Guard& guard : step.guards) guard.check(session.sizes);
    const double start = context.profile ? watch.seconds() : 0;
    if (step.fast) {
      const int slot = step.slot;
      const int64_t bytes = call(step.bytes);
      if (bytes < 0) throw Error("a size in {} is negative", node.origin());
      memory.data[slot] = memory.arena.get() + memory.offsets[k];
      if (bytes > memory.capacities[k]) {
        hold(slot, Tensor(node.output().dtype(), evaluate(node.output().shape(), session.sizes)));
        outgrown.emplace_back(
            k, memory.capacities[k] == 0 ? bytes : std::max<uint64_t>(bytes, memory.capacities[k] * 3 / 2));
      } else if (memory.held[slot].data()) {
        memory.held[slot] = {};
      }
      try {
        if (bytes > 0) step.fast(call);
      } catch (const Error& error) {
        throw error.within(to_string(step.main->origin()));
      }
    } else if (step.alias_of >= 0) {
      memory.data[step.slot] = memory.data[step.alias_of];
    } else if (step.cache >= 0) {
      try {
        memory.data[step.slot] = memory.caches.put(plan_.caches, step.cache, call);
      } catch (const Error& error) {
        throw error.within(to_string(node.origin()));
      }
    } else {
      run_reference_step(step, memory, session);
    }
    if (context.profile && step.alias_of < 0)
      context.profile->push_back({.origin = step.main->origin(),
                                  .op = std::string(step.main->op().info().name),
                                  .fast = step.fast || step.cache >= 0,
                                  .operations = operations(*step.main, session.sizes),
                                  .start = start,
                                  .seconds = watch.seconds() - start});
    if (context.observe) observe(node.outputs());
    for (const int slot : step.dead)
      if (memory.held[slot].data()) memory.held[slot] = {};
  }
  Tensors outputs;
  for (const Value y : std::span(graph_.outputs()).first(output_count_)) {
    const Tensor result = tensor(y, memory, session);
    outputs.push_back(memory.held[plan_.roots[y.id()]].data() ? result : result.clone());
  }
  for (const auto& [k, bytes] : outgrown) {
    memory.capacities[k] = bytes;
    memory.offsets.clear();
  }
  return outputs;
}

}  // namespace ptec::inline engine
