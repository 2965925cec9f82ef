#include "engine/executor.h"

#include <algorithm>
#include <utility>

#include "engine/fast_path.h"
#include "ir/interpret.h"

namespace ptec {
namespace {

FastPath find_fast_path(const Node& node, const Machine& machine) {
  const auto plain = [&](Value x) {
    return x.dtype() == DType::f32 || (x.dtype() == DType::boolean && x != node.input());
  };
  if (node.inputs().empty() || node.outputs().size() != 1 || node.output().dtype() != DType::f32 ||
      !std::ranges::all_of(node.inputs(), plain))
    return {};
  for (const auto family : {fast_product, fast_window, fast_elementwise, fast_reduction})
    if (FastPath path = family(node, machine); path.run) return path;
  return {};
}

bool is_empty(Value value, const Session& session) {
  return std::ranges::any_of(value.shape(), [&](const Size& size) { return size.evaluate(session.sizes) == 0; });
}

// One graph, ready to run.
class Schedule {
 public:
  Schedule(const Graph& graph, const Machine& machine) : graph_(graph), constants_(graph.value_limit()) {
    std::map<std::pair<int, std::string>, Tensor> packed;
    for (const Node* node : graph.nodes()) {
      if (node->as<Constant>()) continue;
      Step& step = steps_.emplace_back(Step{node, find_fast_path(*node, machine), types_of(node->outputs())});
      if (step.fast.pack && node->input(1).constant() && !is_empty(node->input(1), {})) {
        const auto [entry, added] = packed.try_emplace({node->input(1).id(), step.fast.packing});
        if (added) {
          const Tensor weight = node->input(1).constant()->load();
          entry->second = step.fast.pack(weight);
          weight.bytes().release();
        }
        step.weight = entry->second;
      }
      for (size_t k = 0; k < node->inputs().size(); ++k)
        if (k != 1 || !step.weight) load(node->input(k));
    }
    for (const Value output : graph.outputs()) load(output);
  }

  Tensors run(const Tensors& inputs, Session& session, const Executor::Observer& observe) const {
    Tensors tensors(graph_.value_limit());
    std::vector<size_t> reads_left(graph_.value_limit());
    const auto store = [&](const Values& values, const Tensors& results) {
      for (size_t k = 0; k < values.size(); ++k) {
        if (observe) observe(values[k], results[k]);
        reads_left[values[k].id()] = values[k].uses().size();
        if (!values[k].uses().empty()) tensors[values[k].id()] = results[k];
      }
    };
    const auto take = [&](const Values& values) {
      Tensors taken;
      for (const Value value : values) {
        const int id = value.id();
        taken.push_back(value.constant()        ? constants_[id].value_or(Tensor())
                        : --reads_left[id] == 0 ? std::exchange(tensors[id], {})
                                                : tensors[id]);
      }
      return taken;
    };
    ensure(inputs.size() == graph_.inputs().size(), "a graph is run with one tensor for each input");
    store(graph_.inputs(), inputs);
    for (const Step& step : steps_) store(step.node->outputs(), step.run(take(step.node->inputs()), session));
    return take(graph_.outputs());
  }

 private:
  struct Step {
    const Node* node;
    FastPath fast;
    Types types;
    std::optional<Tensor> weight;  // Input 1, packed, if it is a constant.

    Tensors run(Tensors in, Session& session) const {
      const auto empty = [&](Value value) { return is_empty(value, session); };
      if (!fast.run || empty(node->output()) || std::ranges::any_of(node->inputs(), empty)) {
        if (weight) in[1] = node->input(1).constant()->load();
        return run_reference(*node, in, session);
      }
      if (fast.pack) in[1] = weight ? *weight : fast.pack(in[1]);
      return {fast.run({in, types, session})};
    }
  };

  void load(Value value) {
    if (value.constant() && !constants_[value.id()]) constants_[value.id()] = value.constant()->load();
  }

  const Graph& graph_;
  std::vector<std::optional<Tensor>> constants_;  // By value. Those that are only read packed are left out.
  std::vector<Step> steps_;
};

}  // namespace

struct Executor::Plan {
  const Graph& graph;
  Machine machine;
  std::map<const Graph*, Schedule> schedules;

  // A body is prepared when it is first run.
  const Schedule& schedule(const Graph& body) { return schedules.try_emplace(&body, body, machine).first->second; }
};

Executor::Executor(const Graph& graph, int threads) : plan_(new Plan{graph, Machine(threads)}) {
  plan_->schedule(graph);
}

Executor::~Executor() = default;

Tensors Executor::run(const Tensors& inputs, Session& session, const Observer& observe) {
  // The session may outlive this executor, so it gets its own runner back.
  struct Loan {
    Session& session;
    decltype(Session::run_body) runner;
    ~Loan() { session.run_body = std::move(runner); }
  } loan{session, std::move(session.run_body)};
  session.run_body = [&](const Graph& body, const Tensors& in) { return plan_->schedule(body).run(in, session, {}); };
  return plan_->schedule(plan_->graph).run(inputs, session, observe);
}

}  // namespace ptec
