#include "ir/text.h"

namespace ptec {
namespace {

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += c;
  }
  return literal + '"';
}

constexpr int64_t most_printed_elements = 16;
using Symbols = std::map<std::string, const Atom*>;

std::string print_graph(const Graph& graph, bool origins, const std::string& indent, Symbols& symbols);

struct FieldPrinter final : Fields {
  void operator()(const char* name, bool& value) override { add(name, value ? "true" : "false"); }
  void operator()(const char* name, int64_t& value) override { add(name, std::to_string(value)); }
  void operator()(const char* name, double& value) override { add(name, fmt::format("{}", value)); }
  void operator()(const char* name, std::string& value) override { add(name, string_literal(value)); }
  void operator()(const char* name, DType& value) override { add(name, to_string(value)); }
  void operator()(const char* name, Ints& value) override { add(name, "[" + join(value, ",") + "]"); }
  void operator()(const char* name, Shape& value) override { add(name, "[" + join(value, ",") + "]"); }
  void operator()(const char* name, Type& value) override { add(name, to_string(value)); }
  void operator()(const char* name, Size& value) override {
    if (symbols)
      for (const Atom* symbol : value.symbols()) symbols->emplace(symbol->text, symbol);
    add(name, to_string(value));
  }
  void operator()(const char* name, Constant& value) override {
    const Type& type = value.type();
    if (type.count().value() > most_printed_elements) return add(name, fmt::format("{} #{:x}", type, value.hash()));
    const Tensor data = value.load();
    const std::string items = type.dtype == DType::f64 ? join(data.values<double>(), ",")
                              : is_float(type.dtype)   ? join(data.values<float>(), ",")
                                                       : join(data.values<int64_t>(), ",");
    add(name, fmt::format("{} [{}]", type, items));
  }
  void operator()(const char* name, Body& body) override {
    if (symbols) add(name, "{" + print_graph(*body, origins, indent + "  ", *symbols) + indent + "}");
  }
  void pick(const char* name, int& index, int, std::string_view (*label)(int)) override { add(name, label(index)); }
  void add(const char* name, std::string_view value) { parts.push_back(fmt::format("{}={}", name, value)); }

  std::vector<std::string> parts;
  Symbols* symbols = nullptr;  // Null when a lone op is printed.
  bool origins = false;
  std::string indent;
};

std::string print_graph(const Graph& graph, bool origins, const std::string& indent, Symbols& symbols) {
  std::vector<int> numbers(graph.value_limit());
  int next = 0;
  const auto names = [&](const Values& values) {
    std::vector<std::string> list;
    for (const Value value : values) list.push_back(fmt::format("%{}", numbers[value.id()]));
    return list;
  };
  const auto define = [&](const Values& values) {
    for (const Value value : values) {
      numbers[value.id()] = next++;
      for (const Size& size : value.shape())
        for (const Atom* symbol : size.symbols()) symbols.emplace(symbol->text, symbol);
    }
    return names(values);
  };
  std::vector<std::string> inputs = define(graph.inputs());
  for (size_t k = 0; k < inputs.size(); ++k) inputs[k] += ": " + to_string(graph.inputs()[k].type());
  std::string text = "graph(" + join(inputs) + "):\n";
  for (const Node* node : graph.nodes()) {
    FieldPrinter fields;
    fields.parts = names(node->inputs());
    fields.symbols = &symbols;
    fields.origins = origins;
    fields.indent = indent;
    node->op().fields(fields);
    text += indent + (node->outputs().empty() ? "" : join(define(node->outputs())) + " = ");
    text += fmt::format("{}({})", node->op().info().name, join(fields.parts));
    if (!node->outputs().empty() && !node->as<Constant>()) text += " : " + join(types_of(node->outputs()));
    if (origins && !node->origin().op.empty()) text += "  // " + printable(to_string(node->origin()));
    text += '\n';
  }
  return text + indent + "return " + join(names(graph.outputs())) + '\n';
}

}  // namespace

std::string to_string(const Op& op) {
  FieldPrinter fields;
  op.fields(fields);
  return fmt::format("{}({})", op.info().name, join(fields.parts));
}

std::string print(const Graph& graph, bool origins) {
  Symbols symbols;
  const std::string body = print_graph(graph, origins, "  ", symbols);
  std::string head;
  for (const auto& [name, symbol] : symbols)
    head += fmt::format("symbol {} in [{}, {}]\n", printable(name), symbol->lower, symbol->upper);
  return head + body;
}

}  // namespace ptec
