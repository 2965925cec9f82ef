// Passes an op through as a call of its out variant. The user gives that kernel's name, and may give its schema.
#include "import/custom.h"

#include <algorithm>

#include "base/parse.h"
#include "ops/custom.h"

namespace ptec::inline importing {
namespace {

struct Parameter {
  std::string type, name;
  std::optional<std::string> otherwise;
};

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::string_view kernel_of(std::string_view declaration) {
  return trimmed(declaration.substr(0, declaration.find('(')));
}

// The inputs in "name(Tensor x, float k=2., *, Tensor(a!) out) -> Tensor(a!)".
std::vector<Parameter> parameters_of(std::string_view schema) {
  std::vector<Parameter> parameters;
  bool keywords = false;
  size_t start = schema.find('(') + 1;
  for (size_t at = start, depth = 1; depth > 0; ++at) {
    require(at < schema.size(), "its schema lacks a closing bracket");
    depth += (schema[at] == '(' || schema[at] == '[') - (schema[at] == ')' || schema[at] == ']');
    if (depth > 1 || (depth == 1 && schema[at] != ',')) continue;
    const std::string_view item = trimmed(schema.substr(start, at - start)),
                           head = trimmed(item.substr(0, item.find('=')));
    start = at + 1;
    keywords |= item == "*";
    const bool written = head.find('!') != head.npos;
    if (written && !keywords) throw Error("it writes to one of its inputs").help("make the op return the new value");
    if (written || head.find(' ') == head.npos) continue;
    parameters.push_back({std::string(head.substr(0, head.rfind(' '))), std::string(head.substr(head.rfind(' ') + 1))});
    if (item.find('=') != item.npos) parameters.back().otherwise = trimmed(item.substr(item.find('=') + 1));
  }
  return parameters;
}

pt2::Argument parse_default(std::string_view text) {
  if (text == "None") return pt2::None{};
  if (text == "True" || text == "False") return text == "True";
  if (text.starts_with('"') || text.starts_with('\'')) return std::string(text.substr(1, text.size() - 2));
  if (text.starts_with('[')) {
    pt2::List items;
    for (const std::string_view item : split(text.substr(1, text.size() - 2), ','))
      if (!trimmed(item).empty()) items.push_back(parse_default(trimmed(item)));
    return items;
  }
  if (int64_t integer = 0; parse_number(text, integer)) return integer;
  double real = 0;
  require(parse_number(text, real), "the default {} in its schema is not a plain value", text);
  return real;
}

// The runtime aborts on an int where the schema has a float, so the schema's word counts where there is one.
Custom::Argument convert(Call& c, const Parameter& parameter, Values& inputs) {
  const std::string& name = parameter.name;
  const pt2::Argument* given = c.raw(name);
  if (!given) return {};
  const auto* list = given->as<pt2::List>();
  const pt2::Argument* first = !list ? given : list->empty() ? nullptr : &list->front();
  const auto* ref = first ? first->as<pt2::Ref>() : nullptr;
  if (ref && ref->kind == pt2::Ref::Kind::tensor) {
    const Values tensors = c.tensors(name);
    inputs.insert(inputs.end(), tensors.begin(), tensors.end());
    return Custom::Inputs{tensors.size(), list != nullptr};
  }
  require(!parameter.type.starts_with("Tensor") && !(list && first && first->as<bool>()),
          "its argument {} is of a kind that cannot be passed", name);
  if (given->as<std::string>()) return c.text(name);
  if (given->as<bool>()) return c.flag(name);
  if (parameter.type.starts_with("float") || (first && first->as<double>()))
    return list ? Custom::Argument(c.reals(name)) : c.real(name);
  return list ? Custom::Argument(c.sizes(name)) : c.size(name);
}

const std::string* declaration_of(const Call& c) {
  const std::vector<std::string_view> target = split(c.node.target, '.');
  const std::vector<std::string>& declared = c.scope.state.options.custom_ops;
  const auto found = std::ranges::find_if(declared, [&](const std::string& declaration) {
    return target.size() == 3 && split(kernel_of(declaration), '.')[0] == fmt::format("{}::{}", target[0], target[1]);
  });
  return found == declared.end() ? nullptr : &*found;
}

Values pass_through(Call& exported) {
  const std::string& declaration = *declaration_of(exported);
  if (exported.result_names().empty())
    throw Error("it returns no tensor, so it must act by side effect").help("make the op return its result");
  std::vector<Parameter> parameters;
  pt2::Node node = exported.node;
  if (declaration.find('(') != std::string::npos)
    parameters = parameters_of(declaration);
  else
    for (const auto& input : node.inputs) parameters.push_back({.name = input.first});
  for (const Parameter& parameter : parameters) {
    exported.ignore({parameter.name});
    if (std::ranges::any_of(node.inputs, [&](const auto& input) { return input.first == parameter.name; })) continue;
    require(parameter.otherwise.has_value(), "its schema has an argument {}, which the export lacks", parameter.name);
    node.inputs.emplace_back(parameter.name, parse_default(*parameter.otherwise));
  }
  Call c(exported.scope, node);
  Custom op{std::string(kernel_of(declaration))};
  if (op.kernel.find('.') == std::string::npos) op.kernel += ".out";
  Values inputs;
  for (const Parameter& parameter : parameters) op.arguments.push_back(convert(c, parameter, inputs));
  for (size_t k = 0; k < c.result_names().size(); ++k) op.results.push_back(c.result(k));
  return c.graph().add_node(op, inputs).outputs();
}

}  // namespace

const Importer* custom_importer(const Call& call) {
  static const Importer row("", pass_through);
  return !call.scope.state.options.custom_ops.empty() && declaration_of(call) ? &row : nullptr;
}

}  // namespace ptec::inline importing
