#include "engine/engine.h"

#include "ir/interpret.h"
#include "passes/passes.h"

namespace ptec {

Engine::Engine(Method method) : method_(std::move(method)) { optimize(*method_.graph); }

Tensors Engine::run(const Tensors& inputs) {
  std::vector<std::string> names;
  for (const Port* port : tensor_ports(method_.inputs)) names.push_back(port->name);
  session_.sizes = bind_sizes(types_of(method_.graph->inputs()), inputs, names);
  return interpret(*method_.graph, inputs, session_);
}

}  // namespace ptec
