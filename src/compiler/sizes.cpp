#include "compiler/sizes.h"

#include <map>

namespace ptec::inline compiler {

void require_bounds(const Method& method) {
  std::map<std::string, std::string> flags, places;
  const auto look = [&](Value x, const Port* input) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (x.size(axis).upper() != Size::unbounded) continue;
      for (const Atom* symbol : x.size(axis).symbols()) {
        if (symbol->upper != Size::unbounded) continue;
        const bool direct = input && x.size(axis).linear_symbol();
        flags.emplace(symbol->text,
                      fmt::format("--bound {}=N", direct ? fmt::format("{}:{}", input->name, axis) : symbol->text));
        places.emplace(symbol->text, input ? fmt::format("axis {} of input {}", axis, input->name)
                                           : fmt::format("the size {} in {}", symbol->text, x.producer().origin()));
      }
    }
  };
  const std::vector<const Port*> ports = tensor_ports(method.inputs);
  for (size_t k = 0; k < ports.size(); ++k) look(method.graph->inputs()[k], ports[k]);
  for_each_graph(*method.graph, [&](const Graph& graph) {
    for (const Node* node : graph.nodes())
      for (const Value x : node->outputs()) look(x, nullptr);
  });
  if (flags.empty()) return;
  const auto listed = [](const auto& map, std::string_view separator) {
    std::vector<std::string> items;
    for (const auto& item : map) items.push_back(item.second);
    return join(items, separator);
  };
  throw Error("there is no upper bound for {}, so memory cannot be planned", listed(places, ", or for "))
      .help("add {}, where N is the largest size that you will use", listed(flags, " "));
}

void require_fixed_sizes(const Method& method) {
  std::vector<std::string> names, flags;
  const std::vector<const Port*> ports = tensor_ports(method.inputs);
  for (size_t k = 0; k < ports.size(); ++k) {
    Shape shape = method.graph->inputs()[k].shape();
    if (is_static(shape)) continue;
    if (k < method.example_inputs.size()) shape = method.example_inputs[k].type().shape;
    names.push_back(ports[k]->name);
    flags.push_back(fmt::format("--shape {}={}", ports[k]->name, join(shape, ",")));
  }
  if (!flags.empty())
    throw Error("the NPU needs fixed sizes, and those of {} vary", join(names))
        .help("add {}; repeat that for more sizes, each of which becomes a method", join(flags, " "));
}

}  // namespace ptec::inline compiler
