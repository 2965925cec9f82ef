#include "import/symbols.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/parse.h"
#include "ir/interpret.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

using pt2::Expr;
using Kind = Expr::Kind;

// How many values of a symbol are tried to prove that a float product rounds as the exact one does.
constexpr int64_t most_tried = 8192;

bool is_any(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

const Expr& argument(const Expr& call, size_t k) {
  require(k < call.args.size(), "the size function {} is not known", call.name);
  return call.args[k];
}

const Expr* first_symbol(const Expr& expr) {
  if (expr.kind == Kind::symbol) return &expr;
  for (const Expr& arg : expr.args)
    if (const Expr* found = first_symbol(arg)) return found;
  return nullptr;
}

double evaluate(const Graph& graph, const Bindings& sizes) {
  Session session{sizes};
  return interpret(graph, {}, session)[0].values<double>()[0];
}

int64_t fixed_size(double number) {
  require(std::abs(number) < 0x1p63 && number == std::trunc(number), "a size comes to {}", number);
  return static_cast<int64_t>(number);
}

}  // namespace

Symbols::Symbols(const pt2::Program& program, const ImportOptions& options) : bounds_(options.bounds) {
  for (const pt2::Range& range : program.ranges) {
    if (range.of.kind != Kind::symbol) continue;
    Range& ours = ranges_[range.of.name] = {range.min.value_or(-Size::unbounded), range.max.value_or(Size::unbounded)};
    // PyTorch traces as if a size were at least 2, but lets the program be called with 1.
    if (ours.lower == 2 && range.of.name.starts_with('s')) ours.lower = 1;
  }
  apply_options(program, options);
  sizes_.clear();
}

void Symbols::apply_options(const pt2::Program& program, const ImportOptions& options) {
  bounds_.clear();
  std::vector<std::pair<std::string, Shape>> inputs;
  std::vector<std::string> names, dynamic;
  std::map<std::string, std::string> integers;  // The symbol of each input that is a Python integer.
  for (size_t k = 0; k < program.inputs.size(); ++k) {
    const auto* ref = program.graph.inputs[k].as<pt2::Ref>();
    if (const auto number = ref ? program.graph.scalars.find(ref->name) : program.graph.scalars.end();
        number != program.graph.scalars.end() && number->second.kind == Kind::symbol)
      integers[ref->name] = number->second.name;
    const auto meta = ref ? program.graph.tensors.find(ref->name) : program.graph.tensors.end();
    if (program.inputs[k].kind != pt2::InputSpec::Kind::user || meta == program.graph.tensors.end()) continue;
    inputs.emplace_back(names.emplace_back(ref->name), sizes(meta->second.sizes));
    if (!is_static(inputs.back().second)) dynamic.push_back(ref->name);
    for (const Size& size : inputs.back().second)
      for (const Atom* symbol : size.symbols()) inputs_.insert(symbol->text);
  }
  const auto shape_named = [&](const std::string& name) -> const Shape& {
    const auto found = std::ranges::find(names, name);
    if (found == names.end())
      throw Error("the model has no input called {}", name).help("its inputs are {}", join(names));
    return inputs[found - names.begin()].second;
  };
  // The value of the symbol in a * s + b at which that comes to `size`.
  const auto solved = [](const Size& axis, int64_t size) {
    return floor_div(size - axis.constant(), axis.terms()[0].coefficient);
  };

  for (const auto& [key, bound] : options.bounds) {
    const size_t colon = key.rfind(':');
    if (colon == std::string::npos) {
      bounds_[integers.contains(key) ? integers[key] : key] = bound;
      continue;
    }
    const Shape& shape = shape_named(key.substr(0, colon));
    size_t index = 0;
    if (!parse_number(std::string_view(key).substr(colon + 1), index) || index >= shape.size())
      throw Error("--bound {} names no axis of that input, which is [{}]", key, join(shape)).help("count axes from 0");
    const Size& axis = shape[index];
    if (!axis.linear_symbol())
      throw Error("{} is {}, so it takes no bound", key, axis).help("bound an axis that was exported as dynamic");
    if (bound < std::max<int64_t>(axis.lower(), 1) || bound > axis.upper())
      throw Error("{} cannot be bounded by {}: the export has it at {} {}", key, bound,
                  bound > axis.upper() ? "most" : "least",
                  bound > axis.upper() ? axis.upper() : std::max<int64_t>(axis.lower(), 1))
          .help("choose a bound in that range, or export with a wider one");
    bounds_[axis.linear_symbol()->text] = solved(axis, bound);
  }
  // A text model's other inputs, such as attention_mask, have the sizes of its first.
  const bool has_main_input = names.size() == 1 || (!names.empty() && names[0] == "input_ids");
  Bindings fixed_to;
  for (const auto& [key, given] : options.shapes) {
    if (key.empty() && dynamic.size() != 1 && !has_main_input)
      throw Error("--shape needs the name of an input")
          .help("write --shape NAME={}; the inputs are {}", join(given, ","), join(names));
    const std::string& name = !key.empty() ? key : dynamic.empty() ? names[0] : dynamic[0];
    const Shape& shape = shape_named(name);
    const auto misfit = [&] {
      return Error("input {} is [{}], and cannot be fixed to [{}]", name, join(shape), join(given));
    };
    if (shape.size() != given.size()) throw misfit().help("give a size for each axis");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const Atom* s = shape[axis].linear_symbol()) fixed_to.emplace(s->text, solved(shape[axis], given[axis]));
      if (given[axis] < shape[axis].lower() || given[axis] > shape[axis].upper() ||
          shape[axis].evaluate(fixed_to) != given[axis])
        throw misfit().help("axis {} must be {}, from {} to {}", axis, shape[axis], shape[axis].lower(),
                            shape[axis].upper());
    }
  }
  for (const auto& [name, value] : fixed_to) ranges_[name] = {value, value};
}

void Symbols::check_bounds_used() const {
  for (const auto& [name, bound] : bounds_)
    if (!name.empty() && !sizes_.contains(name))
      throw Error("the model has no size called {}", name)
          .help("write --bound INPUT:AXIS={}; `ptec inspect` shows the inputs", bound);
}

Size Symbols::symbol(const std::string& name) {
  if (const auto known = sizes_.find(name); known != sizes_.end()) return known->second;
  require(!items_.contains(name) || !is_float(items_[name].dtype()), "it needs an integer where it has a float");
  Range range = ranges_.contains(name) ? ranges_[name] : name.starts_with('s') ? Range{1} : Range{};
  if (bounds_.contains(name))
    range.upper = std::min(range.upper, bounds_[name]);
  else if (bounds_.contains("") && range.upper == Size::unbounded)
    range.upper = bounds_[""];
  return sizes_[name] = Size::symbol(name, range.lower, range.upper);
}

Size Symbols::define(const Expr* expr, int64_t most) {
  if (expr && expr->kind == Kind::integer) return expr->integer;
  const std::string name = expr && expr->kind == Kind::symbol ? expr->name : fmt::format("n{}", made_++);
  defined_.insert(name);
  Range& range = ranges_[name];
  range = {std::max<int64_t>(range.lower, 0), std::min(range.upper, most)};
  note_assumptions(name, {0, most});
  return symbol(name);
}

void Symbols::forget_bound(const Expr& symbol, const Size& mistaken) {
  ranges_[symbol.name].upper = Size::unbounded;
  forgotten_bounds_[symbol.name] = mistaken;
}

void Symbols::allow_under_two(const Expr& symbol) {
  if (symbol.kind != Kind::symbol) return;
  may_be_under_two_.insert(symbol.name);
  if (Range& range = ranges_[symbol.name]; range.lower == 2) range.lower = 0;
}

bool Symbols::repeats_forgotten_bound(const Expr& condition) {
  if (condition.args.size() != 2) return false;
  if (condition.name == "GreaterThan" && condition.args[1].kind == Kind::integer && condition.args[1].integer == 2)
    return may_be_under_two_.contains(condition.args[0].name);
  if (condition.name != "LessThan") return false;
  const auto forgotten = forgotten_bounds_.find(condition.args[0].name);
  if (forgotten == forgotten_bounds_.end()) return false;
  const Size bound = size(condition.args[1]);
  return bound == forgotten->second || bound == forgotten->second.upper();
}

// The margins are over a symbol of the same name with the bounds that are certain, or they would prove themselves.
void Symbols::note_assumptions(const std::string& name, Range possible) {
  const Size assumed = symbol(name);
  if (assumed.is_static()) return;
  const Size actual = Size::symbol(name, possible.lower, possible.upper);
  const auto failure = [&](std::string_view side, int64_t bound) {
    return fmt::format("the size {}, which the data gives, must be at {} {}", name, side, bound);
  };
  if (assumed.lower() > possible.lower)
    assumptions_.push_back({actual - assumed.lower(), failure("least", assumed.lower())});
  if (assumed.upper() < possible.upper)
    assumptions_.push_back({assumed.upper() - actual, failure("most", assumed.upper())});
}

bool Symbols::define_item(const Expr& expr, Value x) {
  const Expr* name = first_symbol(expr);
  if (!name || sizes_.contains(name->name) || items_.contains(name->name)) return false;
  const Value item = items_[name->name] = cast(reshape(x, {}), is_float(x.dtype()) ? DType::f64 : DType::i64);
  if (is_float(x.dtype())) return true;
  const Size size = symbol(name->name);
  x.graph().add_node(DefineSize{size}, {item});
  note_assumptions(name->name, x.dtype() == DType::boolean ? Range{0, 1} : Range{});
  return !size.is_static();
}

Expr Symbols::name(const Size& size) {
  if (size.is_static()) return {.integer = size.value()};
  return {.kind = Kind::symbol, .name = sizes_.emplace(fmt::format("={}", made_++), size).first->first};
}

Expr Symbols::name(Value number) {
  return {.kind = Kind::symbol, .name = items_.emplace(fmt::format("={}", made_++), number).first->first};
}

Expr Symbols::fresh(int64_t most) {
  return {.kind = Kind::symbol, .name = ranges_.emplace(fmt::format("n{}", made_++), Range{0, most}).first->first};
}

Size Symbols::define_integer(Value x) {
  Size size = symbol(fmt::format("u{}", made_++));
  x.graph().add_node(DefineSize{size}, {cast(x, DType::i64)});
  return size;
}

Shape Symbols::sizes(const std::vector<Expr>& exprs) {
  Shape shape;
  for (const Expr& expr : exprs) shape.push_back(size(expr));
  return shape;
}

Size Symbols::size(const Expr& expr) {
  if (expr.kind == Kind::integer) return expr.integer;
  if (expr.kind == Kind::symbol) return symbol(expr.name);
  const std::string& name = expr.name;
  const auto arg = [&](size_t k) { return size(argument(expr, k)); };
  if (is_any(name, {"Add", "Mul", "Max", "Min"})) {
    Size total = arg(0);
    for (size_t k = 1; k < expr.args.size(); ++k)
      total = name == "Add"   ? total + arg(k)
              : name == "Mul" ? total * arg(k)
              : name == "Max" ? max(total, arg(k))
                              : min(total, arg(k));
    return total;
  }
  if (is_any(name, {"FloorDiv", "CleanDiv"})) return arg(0) / arg(1);
  if (name == "CeilDiv") return ceil_div(arg(0), arg(1));
  if (is_any(name, {"Mod", "PythonMod"})) return arg(0) % arg(1);
  if (name == "ModularIndexing") return arg(0) / arg(1) % arg(2);
  if (name == "Identity") return arg(0);
  // Each argument is worked out once, or nesting would multiply the work.
  if (name == "Abs") {
    const Size x = arg(0);
    return max(x, -x);
  }
  if (is_any(name, {"Pow", "PowByNatural"}))
    if (const Size exponent = arg(1); exponent.lower() >= 0 && exponent.value() < 64)
      return product(Shape(exponent.value(), arg(0)));
  return rounded(expr);
}

// floor(size * 1.5) and its kin, as integer division.
Size Symbols::rounded(const Expr& expr) {
  Graph graph;
  graph.set_outputs({value(expr, graph)});
  if (std::ranges::none_of(graph.nodes(), [](const Node* node) { return node->as<SizeValue>(); }))
    return fixed_size(evaluate(graph, {}));
  const auto refusal = [&] {
    return Error("a size is worked out by {}, which has no exact integer form", expr.name)
        .help("fix the input sizes with --shape, or compute the size with // in the model");
  };
  const bool up = is_any(expr.name, {"CeilToInt", "ceiling"});
  if (!up && !is_any(expr.name, {"FloorToInt", "TruncToInt", "floor"})) throw refusal();
  bool exact = true;
  const auto [above, below] = fraction(argument(expr, 0), exact);
  if (below.lower() <= 0 || (expr.name == "TruncToInt" && above.lower() < 0)) throw refusal();
  Size result = up ? ceil_div(above, below) : above / below;
  if (exact) return result;
  const std::vector<const Atom*> used = result.symbols();
  if (used.size() != 1 || used[0]->lower < 0 || used[0]->upper > most_tried) throw refusal();
  for (int64_t n = used[0]->lower; n <= used[0]->upper; ++n)
    if (const Bindings at{{used[0]->text, n}}; evaluate(graph, at) != static_cast<double>(result.evaluate(at)))
      throw refusal();
  return result;
}

Symbols::Fraction Symbols::fraction(const Expr& expr, bool& exact) {
  if (expr.kind == Kind::real) {
    for (const double below : {1.0, 1024.0, 1e6, 3e6})
      if (const double above = std::round(expr.real * below); above / below == expr.real && std::abs(above) < 1e15) {
        exact &= below <= 1024;
        return {static_cast<int64_t>(above), static_cast<int64_t>(below)};
      }
    throw Error("a size is multiplied by {}, which has no exact integer form", expr.real)
        .help("fix the input sizes with --shape");
  }
  if (expr.name == "ToFloat" && expr.kind == Kind::call) return fraction(argument(expr, 0), exact);
  if (expr.kind != Kind::call || !is_any(expr.name, {"Add", "Mul", "Rational", "IntTrueDiv", "FloatTrueDiv"}))
    return {size(expr), 1};
  auto [above, below] = fraction(argument(expr, 0), exact);
  for (size_t k = 1; k < expr.args.size(); ++k) {
    const auto [a, b] = fraction(expr.args[k], exact);
    // One division rounds correctly, but what is then done with its result need not.
    const auto dyadic = [](const Size& n) {
      return n.is_static() && std::has_single_bit(static_cast<uint64_t>(n.value()));
    };
    exact &= dyadic(below) && dyadic(b);
    above = expr.name == "Add" ? above * b + a * below : above * (expr.name == "Mul" ? a : b);
    below = below * (is_any(expr.name, {"Add", "Mul"}) ? b : a);
  }
  return {above, below};
}

Size Symbols::compare(const Expr& a, const Expr& b) {
  bool exact = true;
  const auto [a_above, a_below] = fraction(a, exact);
  const auto [b_above, b_below] = fraction(b, exact);
  require(exact && a_below.lower() > 0 && b_below.lower() > 0, "a comparison of floats has no exact integer form");
  return a_above * b_below - b_above * a_below;
}

double Symbols::number(const Expr& expr) {
  Graph graph;
  graph.set_outputs({value(expr, graph)});
  for (const Node* node : graph.nodes())
    if (const auto* varying = node->as<SizeValue>()) varying->size.value();
  return evaluate(graph, {});
}

Value Symbols::value(const Expr& expr, Graph& graph) {
  if (expr.kind == Kind::integer) return size_value(graph, expr.integer);
  if (expr.kind == Kind::real) return scalar(graph, DType::f64, expr.real);
  if (expr.kind == Kind::symbol) {
    const auto item = items_.find(expr.name);
    if (item != items_.end() && &item->second.graph() == &graph) return item->second;
    if (item != items_.end() && is_float(item->second.dtype()))
      throw Error("it needs a fixed number where it has the result of item()").help("keep that number as a tensor");
    return size_value(graph, symbol(expr.name));
  }
  static const std::map<std::string_view, Binary::Fn> binaries{{"Add", Binary::add},
                                                               {"Mul", Binary::mul},
                                                               {"Max", Binary::maximum},
                                                               {"Min", Binary::minimum},
                                                               {"FloorDiv", Binary::floor_div},
                                                               {"CleanDiv", Binary::floor_div},
                                                               {"Mod", Binary::remainder},
                                                               {"PythonMod", Binary::remainder},
                                                               {"IntTrueDiv", Binary::div},
                                                               {"FloatTrueDiv", Binary::div},
                                                               {"Rational", Binary::div},
                                                               {"Pow", Binary::pow},
                                                               {"FloatPow", Binary::pow},
                                                               {"PowByNatural", Binary::pow},
                                                               {"And", Binary::bitwise_and},
                                                               {"Or", Binary::bitwise_or},
                                                               {"BitwiseFn_bitwise_and", Binary::bitwise_and},
                                                               {"BitwiseFn_bitwise_or", Binary::bitwise_or},
                                                               {"Equality", Binary::eq},
                                                               {"Unequality", Binary::ne},
                                                               {"StrictLessThan", Binary::lt},
                                                               {"LessThan", Binary::le},
                                                               {"StrictGreaterThan", Binary::lt},
                                                               {"GreaterThan", Binary::le}};
  static const std::map<std::string_view, Unary::Fn> roundings{
      {"FloorToInt", Unary::floor}, {"floor", Unary::floor},      {"CeilToInt", Unary::ceil},
      {"ceiling", Unary::ceil},     {"TruncToInt", Unary::trunc}, {"RoundToInt", Unary::round}};
  const std::string& name = expr.name;
  const auto arg = [&](size_t k) { return value(argument(expr, k), graph); };
  Value x = arg(0);
  if (const auto fn = binaries.find(name); fn != binaries.end()) {
    const bool real =
        fn->second == Binary::div || name == "FloatPow" || (name == "Pow" && argument(expr, 1).integer < 0);
    for (size_t k = 1; k < expr.args.size(); ++k) {
      const Value y = arg(k);
      const DType dtype = real ? DType::f64 : promote(x.dtype(), y.dtype());
      x = name.ends_with("GreaterThan") ? binary(fn->second, cast(y, dtype), cast(x, dtype))
                                        : binary(fn->second, cast(x, dtype), cast(y, dtype));
    }
    return x;
  }
  if (const auto fn = roundings.find(name); fn != roundings.end()) return cast(unary(fn->second, x), DType::i64);
  if (name == "ToFloat") return cast(x, DType::f64);
  if (name == "TruncToFloat") return unary(Unary::trunc, cast(x, DType::f64));
  if (name == "Not") return ~cast(x, DType::boolean);
  if (name == "Abs") return abs(x);
  if (name == "Identity") return x;
  for (int fn = Unary::sqrt; fn <= Unary::atanh; ++fn)
    if (name == fmt::format("OpaqueUnaryFn_{}", Unary::Fn(fn))) return unary(Unary::Fn(fn), cast(x, DType::f64));
  throw Error("the size function {} is not known", name).help("export the model with those sizes static");
}

}  // namespace ptec::inline importing
