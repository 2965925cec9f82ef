#include "import/checks.h"

#include <algorithm>

#include "import/call.h"
#include "ir/guards.h"
#include "ops/check.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

using pt2::Expr;

constexpr std::string_view unchecked_remedy = "add --drop-checks, and pass only inputs that the export allows";

// Refuses a condition that has no exact form in integers.
Size margin_of(const Expr& condition, Symbols& symbols) {
  if (condition.kind == Expr::Kind::integer) return condition.integer != 0 ? 0 : -1;
  const std::string& name = condition.name;
  const std::vector<Expr>& args = condition.args;
  if (name == "Not" && args.size() == 1) return -margin_of(args[0], symbols) - 1;
  if ((name == "And" || name == "Or") && !args.empty()) {
    Size margin = margin_of(args[0], symbols);
    for (const Expr& arg : std::span(args).subspan(1))
      margin = name == "And" ? min(margin, margin_of(arg, symbols)) : max(margin, margin_of(arg, symbols));
    return margin;
  }
  require(args.size() == 2, "it is not a comparison");
  Size excess = symbols.compare(args[0], args[1]);
  if (name == "Equality") return margin_of_zero(excess);
  if (name == "Unequality") return margin_of_nonzero(excess);
  if (name == "GreaterThan") return excess;
  if (name == "StrictGreaterThan") return excess - 1;
  if (name == "LessThan") return -excess;
  require(name == "StrictLessThan", "it is not a comparison");
  return -excess - 1;
}

// A division by zero would end the stock runtime's process, so the divisors in a size are checked first.
void add_divisor_margins(const Size& size, const Symbols& symbols, std::vector<Size>& margins) {
  for (const Size::Term& term : size.terms())
    for (const auto& atom : term.factors) {
      add_divisor_margins(atom->a, symbols, margins);
      add_divisor_margins(atom->b, symbols, margins);
      if (atom->kind != Atom::Kind::floor_div && atom->kind != Atom::Kind::mod) continue;
      // As in PyTorch, nothing else keeps an empty input out.
      for (const Atom* symbol : atom->b.symbols())
        if (symbols.is_input(symbol->text) && symbol->lower == 1)
          margins.push_back(Size::symbol(symbol->text, 0, symbol->upper) - 1);
      margins.push_back(margin_of_nonzero(atom->b));
    }
}

void add_size_check(Scope& scope, const Size& margin, const std::string& failure) {
  if (margin.lower() >= 0) return;
  ImportState& state = scope.state;
  const bool always_runs = &scope.graph == state.top;
  if (always_runs && margin.upper() < 0)
    throw Error("{}", failure)
        .help(
            "give --shape or --bound sizes that the export allows, or export it for these; if you know that the "
            "model is right at them, add --drop-checks");
  bool inputs_decide = true;
  for (const Atom* symbol : margin.symbols()) {
    if (!state.symbols.has_value(symbol->text))
      throw Error("it checks the size {}, which ptec does not work out", symbol->text).help("{}", unchecked_remedy);
    inputs_decide &= state.symbols.is_input(symbol->text);
  }
  if (!always_runs || !inputs_decide)
    scope.graph.add_node(CheckSize{margin, failure}, {});
  else if (std::ranges::count(state.guards, margin, &SizeGuard::margin) == 0)
    state.guards.push_back({margin, failure});
}

// What `action` returns, or nothing if it is refused.
template <class Action>
auto unless_refused(const Action& action) -> std::optional<decltype(action())> {
  try {
    return action();
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Prefers arithmetic on sizes, which needs no kernels and can be proved, to arithmetic on tensors.
void add_check(Scope& scope, const Expr& condition, const std::string& failure) {
  Symbols& symbols = scope.state.symbols;
  if (symbols.repeats_forgotten_bound(condition)) return;
  if (const std::optional<Size> margin = unless_refused([&] { return margin_of(condition, symbols); })) {
    std::vector<Size> margins;
    if (margin->lower() < 0) add_divisor_margins(*margin, symbols, margins);
    margins.push_back(*margin);
    for (const Size& each : margins) add_size_check(scope, each, failure);
  } else if (const std::optional<double> known = unless_refused([&] { return symbols.number(condition); })) {
    add_size_check(scope, *known != 0 ? 0 : -1, failure);
  } else {
    try {
      check_true(symbols.value(condition, scope.graph), failure);
    } catch (const Error& error) {
      throw Error("ptec cannot check it, as {}", error.message).help("{}", unchecked_remedy);
    }
  }
}

std::string ruled_out(const std::string& condition) {
  return "the export rules out these sizes: it needs " + condition;
}

// An axis such as 2 * n has a range of its own, and PyTorch holds a call to its lower end if that is above 2.
void guard_derived_axes(Scope& scope, const pt2::Program& program) {
  for (const pt2::Range& range : program.ranges) {
    if (range.of.kind != Expr::Kind::call) continue;
    const std::optional<Size> size = unless_refused([&] { return scope.state.symbols.size(range.of); });
    if (!size ||
        std::ranges::none_of(scope.graph.inputs(), [&](Value x) { return std::ranges::count(x.shape(), *size) > 0; }))
      continue;
    if (range.min > 2) add_size_check(scope, *size - *range.min, ruled_out(fmt::format("{} >= {}", *size, *range.min)));
    if (range.max) add_size_check(scope, *range.max - *size, ruled_out(fmt::format("{} <= {}", *size, *range.max)));
  }
}

Values ignore_arguments(Call& c) {
  for (const auto& input : c.node.inputs) c.ignore({input.first});
  return {};
}

// Without the words that PyTorch puts around a condition.
std::string assertion_failure(Call& c) {
  constexpr std::string_view lead = "Runtime assertion failed for expression ";
  const std::string message = c.has("assert_msg") ? c.text("assert_msg") : "";
  if (message.starts_with(lead))
    return "an assertion failed: the model needs " +
           message.substr(lead.size(), message.rfind(" on node") - lead.size());
  return message.empty() ? "an assertion failed" : "an assertion failed: " + message;
}

Values assert_scalar(Call& c) {
  if (c.scope.state.options.drop_checks) return ignore_arguments(c);
  const pt2::Argument* condition = c.raw(c.first());
  if (const auto* ref = condition ? condition->as<pt2::Ref>() : nullptr)
    add_check(c.scope, c.scope.expression(ref->name), assertion_failure(c));
  else
    check_true(c.self(), assertion_failure(c));
  return {};
}

Values assert_tensor(Call& c) {
  if (c.scope.state.options.drop_checks) return ignore_arguments(c);
  check_true(c.self(), assertion_failure(c));
  return {};
}

Values constrain_range(Call& c) {
  if (c.scope.state.options.drop_checks) return ignore_arguments(c);
  const Size size = c.size("size");
  const auto failure = [&](std::string_view relation, int64_t bound) {
    return fmt::format("an assertion failed: the model needs {} {} {}", size, relation, bound);
  };
  if (c.has("min") || c.name() == "sym_constrain_range_for_size")
    if (const int64_t least = c.integer("min", 0); size.lower() < least)
      add_size_check(c.scope, size - least, failure(">=", least));
  // An open range ends at the largest integer, or next to it.
  if (const int64_t most = c.integer("max", Size::unbounded); most < Size::unbounded - 1 && size.upper() > most)
    add_size_check(c.scope, most - size, failure("<=", most));
  return {};
}

// Once the model has asserted that the number equals another, the export records only that other.
Values item(Call& c) {
  const Value x = c.self();
  if (c.node.outputs.empty() || c.node.outputs[0].as<pt2::None>()) return {};
  const auto* ref = c.node.outputs[0].as<pt2::Ref>();
  if (ref && c.scope.state.symbols.define_item(c.scope.expression(ref->name), x)) return {};
  if (is_float(x.dtype()) || c.scope.state.options.drop_checks) return {};
  check_true(equal(cast(x, DType::i64), cast(c.scope.parts(c.node.outputs[0]).real, DType::i64)),
             "an assertion failed: item() does not give the number that the export has assumed");
  return {};
}

const Importers check_importers{
    {"item _local_scalar_dense", item},
    {"_assert_scalar", assert_scalar},
    {"_assert_async", assert_tensor},
    {"sym_constrain_range sym_constrain_range_for_size", constrain_range},
    {"_assert_tensor_metadata", ignore_arguments},  // Types are settled at compile time.
};

}  // namespace

void import_guards(Scope& scope, const pt2::Program& program) {
  if (scope.state.options.drop_checks) return;
  scope.graph.set_origin(Origin{.op = "a guard"});
  guard_derived_axes(scope, program);
  for (const pt2::Guard& guard : program.guards) {
    if (!guard.condition)
      throw Error("it has a guard on its inputs that ptec cannot read")
          .note("the guard is {}", guard.text)
          .help("{}", unchecked_remedy);
    try {
      add_check(scope, *guard.condition, ruled_out(guard.text));
    } catch (const Error& error) {
      if (error.remedy != unchecked_remedy) throw;
      throw error.within("the guard " + guard.text);
    }
  }
}

void bind_integer_input(Scope& scope, const std::string& name, Value x) {
  Symbols& symbols = scope.state.symbols;
  const Expr& number = scope.expression(name);
  scope.graph.set_origin(Origin{name, "input"});
  const bool is_free = number.kind == Expr::Kind::symbol && symbols.define_item(number, x);
  const std::vector<SizeGuard> limits = symbols.take_assumptions();
  if (scope.state.options.drop_checks) return;
  const Size size = symbols.size(number);
  if (!is_free) check_true(equal(x, size_value(scope.graph, size)), fmt::format("input {} must be {}", name, size));
  const std::string range = size.upper() == Size::unbounded ? fmt::format("at least {}", size.lower())
                                                            : fmt::format("from {} to {}", size.lower(), size.upper());
  for (const SizeGuard& limit : limits)
    add_size_check(scope, limit.margin, fmt::format("input {} must be {}", name, range));
}

void check_assumptions(Scope& scope) {
  for (const SizeGuard& assumed : scope.state.symbols.take_assumptions())
    if (!scope.state.options.drop_checks) add_size_check(scope, assumed.margin, assumed.failure);
}

}  // namespace ptec::inline importing
