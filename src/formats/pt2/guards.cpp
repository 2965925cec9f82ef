// An export's guards are Python source that names an input by its place among the arguments, as in
// L['batch']['image'].size()[2] % 4 == 0. They become expressions over the symbols of the graph.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/parse.h"
#include "base/text.h"
#include "formats/pt2/json.h"
#include "formats/pt2/sympy.h"
#include "formats/pt2/tree.h"

namespace ptec::pt2 {
namespace {

using Path = std::vector<std::string>;

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// The key of a leading [0] or ['name'].
std::optional<std::string> take_subscript(std::string_view& text) {
  const size_t close = text.find(']');
  if (!text.starts_with('[') || close == std::string_view::npos) return std::nullopt;
  std::string_view key = text.substr(1, close - 1);
  text.remove_prefix(close + 1);
  if (key.size() >= 2 && (key[0] == '\'' || key[0] == '"')) key = key.substr(1, key.size() - 2);
  return std::string(key);
}

// The name of a leading .field, unless that is called.
std::optional<std::string> take_field(std::string_view& text) {
  const size_t end = std::min(text.find_first_of(".[() ,*", 1), text.size());
  if (!text.starts_with('.') || text.substr(end).starts_with('(')) return std::nullopt;
  std::string name(text.substr(1, end - 1));
  text.remove_prefix(end);
  return name;
}

Path take_path(std::string_view& text) {
  Path path;
  while (const std::optional<std::string> key = text.starts_with('[') ? take_subscript(text) : take_field(text))
    path.push_back(*key);
  return path;
}

// The name that sympy has for a function of Python's.
std::string sympy_name(const Expr& call) {
  static const std::map<std::string_view, std::string_view> names{
      {"max", "Max"},
      {"torch.sym_max", "Max"},
      {"min", "Min"},
      {"torch.sym_min", "Min"},
      {"abs", "Abs"},
      {"torch.sym_not", "Not"},
      {"float", "ToFloat"},
      {"torch.sym_float", "ToFloat"},
      {"int", "TruncToInt"},
      {"torch.sym_int", "TruncToInt"},
      {"math.trunc", "TruncToInt"},
      {"math.floor", "FloorToInt"},
      {"math.ceil", "CeilToInt"},
      {"torch._sym_sqrt", "OpaqueUnaryFn_sqrt"},
  };
  if (const auto known = names.find(call.name); known != names.end()) return std::string(known->second);
  if (call.name == "round" && call.args.size() == 1) return "RoundToInt";
  if (call.name.starts_with("math.") && call.args.size() == 1) return "OpaqueUnaryFn_" + call.name.substr(5);
  if (call.name != "Pow" || call.args.size() != 2) return call.name;
  return call.args[1].kind == Expr::Kind::integer && call.args[1].integer >= 0 ? "Pow" : "FloatPow";
}

// Puts the operands in their places. False if a name is left that means nothing here.
bool to_sympy(Expr& expr, const std::map<std::string, Expr>& operands) {
  if (expr.kind == Expr::Kind::symbol) {
    const auto found = operands.find(expr.name);
    if (found != operands.end()) expr = found->second;
    return found != operands.end();
  }
  if (!std::ranges::all_of(expr.args, [&](Expr& arg) { return to_sympy(arg, operands); })) return false;
  if (expr.kind == Expr::Kind::call) expr.name = sympy_name(expr);
  return true;
}

bool is_symbolic(const Expr& expr) { return expr.kind == Expr::Kind::symbol || expr.kind == Expr::Kind::call; }

// Such as where an example lay in the tensor that it was cut from. A program's inputs are dense, and cut from nothing.
bool is_on_layout(std::string_view code) {
  return std::ranges::any_of(std::array{"._base", ".stride()", ".storage_offset()"},
                             [&](const char* part) { return code.find(part) != std::string_view::npos; });
}

class GuardReader {
 public:
  GuardReader(Json root, std::optional<Json> signature, const Program& program) : program_(program) {
    for (size_t k = 0; k < program.inputs.size(); ++k)
      if (program.inputs[k].kind == InputSpec::Kind::user || program.inputs[k].kind == InputSpec::Kind::constant)
        leaves_.push_back(&program.graph.inputs[k]);
    if (!signature) return;
    size_t count = 0;
    const Tree all = read_tree(program.in_spec, root["graph_module"], count);
    if (all.children.size() != 2 || count != leaves_.size()) return;
    positional_ = all.children[0];
    keywords_ = all.children[1];
    if (const std::optional<Json> names = optional_field(*signature, "forward_arg_names"))
      positional_.keys = key_list(*names);
    positional_.keys.resize(std::min(positional_.keys.size(), positional_.children.size()));
  }

  bool any_size_varies() const {
    return std::ranges::any_of(leaves_, [&](const Argument* input) {
      return number_of(*input) || (meta_of(*input) && std::ranges::any_of(meta_of(*input)->sizes, is_symbolic));
    });
  }

  // Nothing for a guard on what the export has fixed, as that has passed already.
  std::optional<Guard> read(const std::string_view code) const {
    if (is_on_layout(code)) return std::nullopt;
    std::map<std::string, Expr> operands{{"math.inf", {.kind = Expr::Kind::real, .real = INFINITY}}};
    std::string source, text;
    bool varies = false;
    std::string_view rest = code;
    for (size_t at = rest.find("L["); at != std::string_view::npos; at = rest.find("L[")) {
      const std::string_view before = rest.substr(0, at);
      rest.remove_prefix(at + 1);
      const Argument* input = find(take_path(rest));
      const std::optional<Operand> operand = input ? take_operand(*input, rest) : std::nullopt;
      if (!operand) return Guard{std::string(code)};
      const std::string placeholder = fmt::format("operand{}", operands.size());
      operands[placeholder] = operand->value;
      varies |= is_symbolic(operand->value);
      source.append(before).append(placeholder);
      text.append(before).append(operand->text);
    }
    if (!varies && !source.empty()) return std::nullopt;
    Guard guard{text.append(rest), parse_sympy(source.append(rest))};
    if (guard.condition && !to_sympy(*guard.condition, operands)) guard.condition.reset();
    return guard;
  }

 private:
  struct Operand {
    Expr value;
    std::string text;
  };

  const TensorMeta* meta_of(const Argument& input) const {
    const auto& tensors = program_.graph.tensors;
    const auto found = input.as<Ref>() ? tensors.find(input.as<Ref>()->name) : tensors.end();
    return found == tensors.end() ? nullptr : &found->second;
  }

  // Of a Python number that varies.
  const Expr* number_of(const Argument& input) const {
    const auto& scalars = program_.graph.scalars;
    const auto found = input.as<Ref>() ? scalars.find(input.as<Ref>()->name) : scalars.end();
    return found == scalars.end() ? nullptr : &found->second;
  }

  const Argument* find(const Path& path) const {
    if (path.empty()) return nullptr;
    // A strict export numbers the flattened inputs.
    if (size_t leaf = 0; path.size() == 2 && path[0] == "flat_args" && parse_number(path[1], leaf))
      return leaf < leaves_.size() ? leaves_[leaf] : nullptr;
    size_t used = 1;
    const Tree* at = keywords_.child(path[0]);
    if (!at) at = positional_.child(path[0]);
    if (!at && path.size() > 1) {
      // The first of *args is recorded as args_0, and one of **kwargs by its own name.
      at = positional_.child(path[0] + '_' + path[1]);
      if (!at && std::ranges::count(keywords_.keys, path[1]) > 0) at = keywords_.child(path[1]);
      used = 2;
    }
    for (; at && used < path.size(); ++used) at = at->child(path[used]);
    return at && at->leaf ? leaves_[*at->leaf] : nullptr;
  }

  // What is asked of the input at the start of `rest`, or else the input itself.
  std::optional<Operand> take_operand(const Argument& input, std::string_view& rest) const {
    if (const auto* flag = input.as<bool>()) return Operand{{.integer = *flag}, *flag ? "True" : "False"};
    if (const auto* integer = input.as<int64_t>()) return Operand{{.integer = *integer}, std::to_string(*integer)};
    if (const auto* real = input.as<double>())
      return Operand{{.kind = Expr::Kind::real, .real = *real}, fmt::format("{}", *real)};
    if (const Expr* number = number_of(input)) return Operand{*number, input.as<Ref>()->name};
    const TensorMeta* meta = meta_of(input);
    if (!meta) return std::nullopt;
    const std::string& name = input.as<Ref>()->name;
    size_t axis = 0;
    if (!take_prefix(rest, ".size()") || !parse_number(take_subscript(rest).value_or(""), axis) ||
        axis >= meta->sizes.size())
      return std::nullopt;
    return Operand{meta->sizes[axis], fmt::format("{}.shape[{}]", name, axis)};
  }

  const Program& program_;
  std::vector<const Argument*> leaves_;
  Tree positional_, keywords_;
};

}  // namespace

std::vector<Guard> read_guards(Json root, std::optional<Json> signature, const Program& program) {
  const std::optional<Json> codes = optional_field(root, "guards_code");
  if (!codes || JsonArray(*codes).size() == 0) return {};
  const GuardReader reader(root, signature, program);
  if (!reader.any_size_varies()) return {};
  std::vector<Guard> guards;
  for (const Json code : JsonArray(*codes))
    if (std::optional<Guard> guard = reader.read(text_of(code))) guards.push_back(std::move(*guard));
  return guards;
}

}  // namespace ptec::pt2
