#include "api/inspect.h"

#include <algorithm>

#include "api/load.h"
#include "ir/text.h"
#include "ops/elementwise.h"
#include "ops/state.h"
#include "passes/passes.h"

namespace ptec {
namespace {

std::string literal_text(const Literal& literal) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, std::monostate>)
          return std::string("None");
        else
          return fmt::format("fixed to {}", value);
      },
      literal);
}

std::vector<Description::Entry> entries(const std::vector<Port>& ports, const Values& values) {
  std::vector<Description::Entry> list;
  auto next = values.begin();
  for (const Port& port : ports) {
    const char* remark = port.updates ? ", updated in place" : port.memory_order.empty() ? "" : ", channels-last";
    list.push_back({port.name, port.literal ? literal_text(*port.literal) : to_string(next++->type()) + remark});
  }
  return list;
}

std::string_view op_name(const Node& node) {
  if (const auto* op = node.as<Unary>()) return to_string(op->fn);
  if (const auto* op = node.as<Binary>()) return to_string(op->fn);
  return node.op().info().name;
}

}  // namespace

Description inspect(const std::string& path, bool with_graph, const LoadOptions& options) {
  const Method method = load_method(path, options);
  Graph& top = *method.graph;
  optimize(top);
  Description about{method.torch_version, entries(method.inputs, top.inputs()), entries(method.outputs, top.outputs())};
  for (const Values* values : {&top.inputs(), &top.outputs()})
    for (const Value x : *values)
      for (const Size& size : x.shape())
        for (const Atom* symbol : size.symbols())
          if (std::ranges::find(about.symbols, symbol->text, &Description::Symbol::name) == about.symbols.end())
            about.symbols.push_back({symbol->text, symbol->lower, symbol->upper});
  for_each_graph(top, [&](const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      if (node->as<Constant>())
        about.weight_bytes += node->output().type().largest_bytes();
      else
        ++about.ops[std::string(op_name(*node))];
      if (const auto* read = node->as<ReadState>())
        about.state.push_back({read->name, to_string(node->output().type())});
    }
  });
  if (with_graph) about.graph = print(top, true);
  return about;
}

std::string Description::summary() const {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& content) {
    text += fmt::format("{:8} {}\n", label, printable(content));
  };
  if (!torch_version.empty()) line("torch", torch_version);
  for (const auto& [label, list] : {std::pair{"input", &inputs}, {"output", &outputs}, {"state", &state}})
    for (const Entry& entry : *list) line(label, entry.name + ": " + entry.type);
  for (const Symbol& symbol : symbols)
    line("size", fmt::format("{} from {} {}", symbol.name, symbol.lower,
                             symbol.upper == INT64_MAX ? "up, with no bound" : fmt::format("to {}", symbol.upper)));
  line("weights", human_bytes(weight_bytes));
  std::vector<std::pair<std::string, int>> commonest(ops.begin(), ops.end());
  std::ranges::stable_sort(commonest, std::greater<>(), [](const auto& op) { return op.second; });
  std::vector<std::string> counts;
  for (const auto& [name, count] : commonest) counts.push_back(fmt::format("{} {}", count, name));
  line("ops", join(counts));
  return graph.empty() ? text : text + '\n' + graph;
}

std::string Description::json() const {
  const auto entry = [](const Entry& e) {
    return fmt::format(R"({{"name": {}, "type": {}}})", json_string(e.name), json_string(e.type));
  };
  const auto symbol = [](const Symbol& s) {
    return fmt::format(R"({{"name": {}, "min": {}, "max": {}}})", json_string(s.name), s.lower,
                       s.upper == INT64_MAX ? "null" : std::to_string(s.upper));
  };
  std::vector<std::string> counts;
  for (const auto& [name, count] : ops) counts.push_back(fmt::format("{}: {}", json_string(name), count));
  return fmt::format(
      R"({{"torch_version": {}, "inputs": {}, "outputs": {}, "state": {}, "symbols": {}, "weight_bytes": {}, "ops": {{{}}}{}}})"
      "\n",
      json_string(torch_version), json_list(inputs, entry), json_list(outputs, entry), json_list(state, entry),
      json_list(symbols, symbol), weight_bytes, join(counts),
      graph.empty() ? "" : ", \"graph\": " + json_list(split(graph, '\n'), json_string));
}

}  // namespace ptec
