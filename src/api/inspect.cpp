#include "api/inspect.h"

#include <algorithm>
#include <set>

#include "api/loading/known_faults.h"
#include "api/loading/load.h"
#include "api/loading/stored_program.h"
#include "backends/qnn/emulator.h"
#include "backends/qnn/qnn.h"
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

Description describe(const Method& method, bool with_graph) {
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

std::string value_text(const pte::Value& value) {
  return std::visit(
      []<class T>(const T& held) -> std::string {
        if constexpr (std::is_same_v<T, pte::Tensor>)
          return fmt::format("{}{}[{}]", held.dynamic ? "up to " : "", held.dtype, join(held.sizes, ","));
        if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) return fmt::format("{}", held);
        return "None";
      },
      value);
}

std::string call_text(const pte::Method& method) {
  const auto listed = [&](const std::vector<int>& indices) {
    std::vector<std::string> items;
    for (const int index : indices) items.push_back(value_text(method.values[index]));
    return join(items);
  };
  return method.inputs.empty() ? listed(method.outputs) : listed(method.inputs) + " -> " + listed(method.outputs);
}

Description describe(const StoredProgram& stored, bool with_graph) {
  Description about;
  try {
    about = describe(stored.import(), with_graph);
  } catch (const Error& error) {
    about.notes.push_back("ptec cannot run it: " + error.message + (error.remedy.empty() ? "" : "; " + error.remedy));
  }
  std::set<std::string> backends, chips;
  for (const pte::Method& method : stored.program().methods) {
    about.methods.push_back({method.name, call_text(method)});
    for (const pte::Delegate& delegate : method.delegates) {
      backends.insert(delegate.backend);
      if (delegate.backend == qnn::backend_id) chips.insert("for " + qnn::describe(delegate));
    }
  }
  for (const pte::Delegate& delegate : stored.method().delegates)
    if (delegate.backend == qnn::backend_id) about.weight_bytes += delegate.payload.size();
  about.kernels = pte::kernels_of(stored.program());
  about.backends.assign(backends.begin(), backends.end());
  about.notes.insert(about.notes.end(), chips.begin(), chips.end());
  for (const std::string& fault : known_faults(stored.program())) about.notes.push_back(fault);
  about.arena_bytes = stored.method().arena_size;
  return about;
}

}  // namespace

Description inspect(const std::string& path, bool with_graph, const LoadOptions& options) {
  return is_program(path) ? describe(StoredProgram(path, options), with_graph)
                          : describe(load_method(path, options), with_graph);
}

std::string Description::summary() const {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& content) {
    text += fmt::format("{:8} {}\n", label, printable(content));
  };
  if (!torch_version.empty()) line("torch", torch_version);
  for (const auto& [label, list] :
       {std::pair{"method", &methods}, {"input", &inputs}, {"output", &outputs}, {"state", &state}})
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
  if (!methods.empty()) {
    // Every runtime has the prim ops.
    std::vector<std::string> selected = kernels;
    std::erase_if(selected, [](const std::string& name) { return name.starts_with("executorch_prim::"); });
    line("memory", human_bytes(arena_bytes) + " planned");
    line("backends", backends.empty() ? "none" : join(backends));
    line("kernels", selected.empty() ? "none" : "-DEXECUTORCH_SELECT_OPS_LIST=" + join(selected, ","));
  }
  for (const std::string& note : notes) line("note", note);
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
      R"({{"torch_version": {}, "inputs": {}, "outputs": {}, "state": {}, "symbols": {}, "weight_bytes": {}, "ops": {{{}}}, )"
      R"("methods": {}, "kernels": {}, "backends": {}, "notes": {}, "arena_bytes": {}{}}})"
      "\n",
      json_string(torch_version), json_list(inputs, entry), json_list(outputs, entry), json_list(state, entry),
      json_list(symbols, symbol), weight_bytes, join(counts), json_list(methods, entry),
      json_list(kernels, json_string), json_list(backends, json_string), json_list(notes, json_string), arena_bytes,
      graph.empty() ? "" : ", \"graph\": " + json_list(split(graph, '\n'), json_string));
}

}  // namespace ptec
