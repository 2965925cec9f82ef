#include "engine/engine.h"

#include <algorithm>

#include "base/threads.h"
#include "ir/guards.h"
#include "ir/interpret.h"
#include "passes/passes.h"

namespace ptec::inline engine {
namespace {

int usable(int threads) { return std::clamp(threads, 0, available_cpus()); }

const Graph& optimized(Graph& graph) {
  optimize(graph);
  return graph;
}

}  // namespace

Engine::Engine(Method method, int threads)
    : method_(std::move(method)), executor_(optimized(*method_.graph), usable(threads)) {}

Engine::Engine(const Engine& other, int threads)
    : method_(other.method_), executor_(other.executor_, usable(threads)) {}

Tensors Engine::run(const Tensors& inputs, std::vector<StepTime>* profile) {
  std::vector<std::string> names;
  for (const Port* port : tensor_ports(method_.inputs)) names.push_back(port->name);
  session_.sizes = bind_sizes(types_of(method_.graph->inputs()), inputs, names);
  check_guards(method_, session_.sizes);
  return executor_.run(inputs, session_, profile);
}

}  // namespace ptec::inline engine
