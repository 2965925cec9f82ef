#include "engine/step_plan.h"

#include <algorithm>
#include <utility>

#include "engine/packed_weights.h"
#include "ops/index.h"
#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec::inline engine {
namespace {

bool only_renames(const Node& node) { return node.as<Reshape>() || node.as<Encode>(); }

// Whether it is all that a loop's body does with one of the values that it carries. Copying that value for each row
// that is put in it would take quadratic time.
bool puts_in_carried(const Node& node, size_t carried) {
  if (!node.as<Put>() || !has_one_use(node.input()) || !has_one_use(node.output())) return false;
  const Graph& body = node.graph();
  const auto [user, place] = node.output().uses()[0];
  return body.is_return(*user) && place < carried && body.inputs()[place] == node.input();
}

FastStep fast_step(const Node& node, Planner& planner) {
  if (node.outputs().size() != 1 || node.op().has(opaque)) return {};
  for (const auto family : {fast_elementwise, fast_layer, fast_matmul, fast_rows, fast_scalar_loops, fast_resize,
                            fast_reduction, fast_movement}) {
    planner.reads.clear();
    planner.main = &node;
    if (FastStep step = family(node, planner)) return step;
  }
  return {};
}

void plan_lifetimes(const Graph& graph, size_t kept, StepPlan& plan) {
  std::vector<int>& roots = plan.roots;
  for (int slot = 0; slot < graph.value_limit(); ++slot) roots.push_back(slot);
  std::vector<int> last(graph.value_limit(), -1);
  const int end = static_cast<int>(plan.steps.size());
  for (int k = 0; k < end; ++k) {
    const PlannedStep& step = plan.steps[k];
    if (step.alias_of >= 0) roots[step.slot] = roots[step.alias_of];
    for (const Values* values : {&step.reads, &step.node->outputs()})
      for (const Value x : *values) last[roots[x.id()]] = k;
  }
  for (size_t k = 0; k < kept; ++k) last[roots[graph.outputs()[k].id()]] = end;
  for (const auto& [slot, data] : plan.constants) last[slot] = end;
  for (PlannedStep& step : plan.steps)
    if (step.fast) step.last_use = last[step.slot];
  for (int slot = 0; slot < graph.value_limit(); ++slot)
    if (last[slot] >= 0 && last[slot] < end) plan.steps[last[slot]].dead.push_back(slot);
}

}  // namespace

StepPlan plan_steps(const Graph& graph, Planner planner, size_t kept, size_t carried) {
  StepPlan plan;
  const auto is_needed = [&](Value y) { return planner.needed.contains(y.id()); };
  for (const Value y : graph.outputs()) planner.needed.insert(y.id());
  std::vector<bool> in_place(graph.node_limit());
  const std::vector<Node*> nodes = graph.nodes();
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    const Node& node = **at;
    if (const Node* put = KvCache::put_behind(node)) {
      in_place[put->id()] = true;
      planner.needed.insert(put->output().id());
      continue;
    }
    if (!node.op().has(ordered) && std::ranges::none_of(node.outputs(), is_needed)) {
      if (!plan.steps.empty()) add_guards(node, plan.steps.back().guards);
      continue;
    }
    if (const Constant* constant = node.as<Constant>()) {
      const Bytes& bytes = plan.constants.emplace_back(node.output().id(), constant->load()).second.bytes();
      plan.weight_bytes += bytes.size();
      bytes.release();
      continue;
    }
    PlannedStep& step = plan.steps.emplace_back(PlannedStep{&node, &node});
    add_guards(node, step.guards);
    if (!node.outputs().empty()) step.slot = node.output().id();
    if (only_renames(node)) step.alias_of = node.input().id();
    step.overwrites = puts_in_carried(node, carried);
    if (in_place[node.id()]) {
      planner.reads.clear();
      step.cache = static_cast<int>(plan.caches.size());
      plan.caches.emplace_back(node, planner);
    } else if (!step.overwrites) {
      step.fast = fast_step(node, planner);
    }
    step.reads = step.fast || step.cache >= 0 ? planner.reads : node.inputs();
    if (step.fast) {
      step.main = planner.main;
      step.bytes = planner.share(node.output().type().count() * byte_size(node.output().dtype()));
    }
    for (const Value x : step.reads) planner.needed.insert(x.id());
  }
  std::ranges::reverse(plan.steps);
  for (const auto& [key, packed] : planner.packed) plan.weight_bytes += packed->weights.bytes;
  plan.weight_bytes += planner.other_bytes;
  plan_lifetimes(graph, kept, plan);
  return plan;
}

bool runs_fast(const Node& node) {
  if (only_renames(node) || node.as<Constant>()) return true;
  // Other integers are fast only as part of a QDQ pair.
  if (node.as<Dequantize>() && node.input().dtype() != DType::i8) return false;
  Planner planner{.kernels = kernels::portable(), .in_parallel = false, .is_trial = true};
  return static_cast<bool>(fast_step(node, planner));
}

}  // namespace ptec::inline engine
