#include "runtime/description.h"

#include <algorithm>
#include <set>

#include "backends/registry.h"
#include "ir/text.h"
#include "ops/elementwise.h"
#include "ops/state.h"
#include "passes/pipeline.h"
#include "runtime/describe_ports.h"
#include "runtime/known_faults.h"
#include "runtime/preprocessing.h"
#include "runtime/weight_bytes.h"

namespace ptec::inline runtime {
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
    if (port.rgb) list.back().type += ", RGB bytes, to which it applies the " + scaling_text(port.rgb->scaling);
  }
  return list;
}

std::string_view op_name(const Node& node) {
  if (const auto* op = node.as<Unary>()) return to_string(op->fn);
  if (const auto* op = node.as<Binary>()) return to_string(op->fn);
  return node.op().info().name;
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

// None if one of them is a list. The note on why ptec cannot run it then says so.
std::vector<MethodReport::Port> declared_ports(const StoredProgram& stored) {
  try {
    return describe_ports(stored.declaration(), stored.method());
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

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
      if (!node->as<Constant>()) ++about.ops[std::string(op_name(*node))];
      if (const auto* read = node->as<ReadState>())
        about.state.push_back({read->name, to_string(node->output().type())});
    }
  });
  about.ports = describe_ports(method);
  about.weight_bytes = weight_bytes(top);
  if (with_graph) about.graph = print(top, true);
  return about;
}

Description describe(const StoredProgram& stored, bool with_graph) {
  Description about;
  try {
    const Method method = stored.import();
    about = describe(method, with_graph);
    about.ports = describe_ports(method, stored.method());
  } catch (const Error& error) {
    about.ports = declared_ports(stored);
    about.notes.push_back("ptec cannot run it: " + error.message + (error.remedy.empty() ? "" : "; " + error.remedy));
  }
  std::set<std::string> backends, remarks;
  for (const pte::Method& method : stored.program().methods) {
    about.methods.push_back({method.name, call_text(method)});
    for (const pte::Delegate& delegate : method.delegates) {
      backends.insert(delegate.backend);
      if (codec_of(delegate)) remarks.insert(codec_of(delegate)->describe(delegate));
    }
  }
  about.weight_bytes = weight_bytes(stored.program());
  remarks.erase("");
  about.kernels = pte::kernels_of(stored.program());
  about.backends.assign(backends.begin(), backends.end());
  about.notes.insert(about.notes.end(), remarks.begin(), remarks.end());
  for (const std::string& fault : known_faults(stored.program())) about.notes.push_back(fault);
  about.arena_bytes = stored.method().arena_size;
  return about;
}

}  // namespace ptec::inline runtime
