#include "engine/executor.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "engine/schedule.h"
#include "ops/control.h"

namespace ptec::inline engine {
namespace {

using Schedules = std::map<const Graph*, Schedule>;

// A schedule's copy of a branch or loop has the same bodies as the original.
void prepare(const Graph& graph, bool observed, bool in_parallel, size_t carried, Schedules& schedules) {
  if (!schedules.try_emplace(&graph, graph, kernels::chosen(), observed, in_parallel, carried).second) return;
  for (const Node* node : graph.nodes())
    for (const Body& body : node->op().bodies()) {
      const bool repeats = node->as<Loop>() && node->as<Loop>()->body == body;
      prepare(*body, false, in_parallel, repeats ? node->outputs().size() : 0, schedules);
    }
}

std::shared_ptr<const Schedules> prepare(const Graph& graph, bool observed, bool in_parallel) {
  auto schedules = std::make_shared<Schedules>();
  prepare(graph, observed, in_parallel, 0, *schedules);
  return schedules;
}

}  // namespace

struct Executor::Instance {
  Tensors run(const Graph& body, const Tensors& inputs, Session& session, std::vector<StepTime>* profile) {
    return schedules->at(&body).run(inputs, memories[&body],
                                    {.workers = workers,
                                     .session = session,
                                     .observe = observe && &body == &graph ? &observe : nullptr,
                                     .profile = profile});
  }

  const Graph& graph;
  std::shared_ptr<const Schedules> schedules;
  Workers workers;
  Observer observe;
  std::map<const Graph*, Schedule::Memory> memories;
};

Executor::Executor(const Graph& graph, int threads, Observer observe)
    : instance_(new Instance{.graph = graph,
                             .schedules = prepare(graph, static_cast<bool>(observe), threads != 1),
                             .workers = Workers(threads),
                             .observe = std::move(observe)}) {}

Executor::Executor(const Executor& other, int threads)
    : instance_(new Instance{.graph = other.instance_->graph,
                             .schedules = other.instance_->schedules,
                             .workers = Workers(threads),
                             .observe = other.instance_->observe}) {}

Executor::~Executor() = default;

Tensors Executor::run(const Tensors& inputs, Session& session, std::vector<StepTime>* profile) {
  // The session may outlive this executor, so it gets its own runner back.
  struct RestoreRunner {
    Session& session;
    decltype(Session::run_body) runner;
    ~RestoreRunner() { session.run_body = std::move(runner); }
  } restore{session, std::move(session.run_body)};
  session.run_body = [&](const Graph& body, const Tensors& in) { return instance_->run(body, in, session, nullptr); };
  return instance_->run(instance_->graph, inputs, session, profile);
}

uint64_t Executor::weight_bytes() const {
  uint64_t total = 0;
  for (const auto& [graph, schedule] : *instance_->schedules) total += schedule.weight_bytes();
  return total;
}

uint64_t Executor::working_bytes() const {
  uint64_t total = instance_->workers.scratch_bytes();
  for (const auto& [graph, memory] : instance_->memories) total += memory.size;
  return total;
}

int Executor::threads() const { return static_cast<int>(instance_->workers.threads()); }

std::string instruction_set() { return kernels::chosen().name; }

double peak_operations(int threads) {
  constexpr int64_t rounds = 1 << 20, tries = 20;
  Workers workers(threads);
  double best = 0;
  for (int k = 0; k < tries; ++k) {
    const Stopwatch watch;
    workers.parallel_for(workers.threads(), INFINITY, [](int64_t, Workspace&) { kernels::chosen().fma_loop(rounds); });
    best = std::max(best,
                    kernels::chosen().fma_loop(1) * static_cast<double>(rounds * workers.threads()) / watch.seconds());
  }
  return best;
}

}  // namespace ptec::inline engine
