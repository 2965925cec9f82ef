#include "formats/pt2/sympy.h"

#include <algorithm>
#include <cmath>

#include "base/parse.h"

namespace ptec::pt2 {
namespace {

using Kind = Expr::Kind;

constexpr int max_depth = 100;
struct Malformed {};

struct Operator {
  std::string_view token, function;
  int precedence;
};
constexpr int comparison_precedence = 3, unary_precedence = 8;
// A token comes before those that it starts with.
constexpr Operator operators[] = {
    {"**", "Pow", 9},
    {"//", "FloorDiv", 7},
    {"*", "Mul", 7},
    {"/", "IntTrueDiv", 7},
    {"%", "Mod", 7},
    {"+", "Add", 6},
    {"-", "Add", 6},
    {"&", "And", 5},
    {"|", "Or", 4},
    {"==", "Equality", comparison_precedence},
    {"!=", "Unequality", comparison_precedence},
    {"<=", "LessThan", comparison_precedence},
    {">=", "GreaterThan", comparison_precedence},
    {"<", "StrictLessThan", comparison_precedence},
    {">", "StrictGreaterThan", comparison_precedence},
    {"and ", "And", 2},
    {"or ", "Or", 1},
};

void expect(bool sound) {
  if (!sound) throw Malformed();
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return is_digit(c) || c == '_' || c == '.' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

Expr real(double value) { return {.kind = Kind::real, .real = value}; }

template <class... Args>
Expr call(std::string_view function, Args... args) {
  Expr expr{.kind = Kind::call, .name = std::string(function)};
  (expr.args.push_back(std::move(args)), ...);
  return expr;
}

Expr negate(Expr expr) {
  if (expr.kind == Kind::integer && expr.integer != INT64_MIN) return {.integer = -expr.integer};
  return expr.kind == Kind::real ? real(-expr.real) : call("Mul", Expr{.integer = -1}, std::move(expr));
}

int height(const Expr& expr) {
  int below = 0;
  for (const Expr& arg : expr.args) below = std::max(below, height(arg));
  return below + 1;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  Expr whole() {
    Expr expr = expression(0, 0);
    expect(!skip_spaces() && height(expr) <= max_depth);
    return expr;
  }

 private:
  // Says whether any text is left.
  bool skip_spaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    return !rest_.empty();
  }
  bool accept(std::string_view token) {
    if (!skip_spaces() || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  std::string_view word() {
    skip_spaces();
    const std::string_view taken = rest_.substr(0, std::ranges::find_if_not(rest_, is_word) - rest_.begin());
    rest_.remove_prefix(taken.size());
    return taken;
  }

  Expr number() {
    const char *first = rest_.data(), *last = first + rest_.size();
    Expr whole, fraction = real(0);
    const auto as_whole = read_number(first, last, whole.integer);
    const auto as_fraction = read_number(first, last, fraction.real);
    expect(as_fraction.ec == std::errc());
    rest_.remove_prefix(as_fraction.ptr - first);
    return as_whole.ec == std::errc() && as_whole.ptr == as_fraction.ptr ? whole : fraction;
  }

  // Symbol('s0', ...), Integer(-1) or Float('0.5', ...). The keywords after the value do not change it.
  Expr atom(std::string_view type) {
    const bool quoted = accept("'");
    Expr expr;
    if (type == "Symbol") {
      expr = {.kind = Kind::symbol, .name = std::string(word())};
      expect(!expr.name.empty());
    } else {
      accept("+");
      expr = number();
      if (type == "Float" && expr.kind == Kind::integer) expr = real(static_cast<double>(expr.integer));
    }
    expect(!quoted || accept("'"));
    while (accept(",")) expect(!word().empty() && accept("=") && !word().empty());
    expect(accept(")"));
    return expr;
  }

  Expr arguments_of(std::string_view function, int depth) {
    Expr expr = call(function);
    while (!accept(")")) {
      expect(expr.args.empty() || accept(","));
      expr.args.push_back(expression(0, depth + 1));
    }
    return expr;
  }

  Expr operand(int depth) {
    if (accept("-")) return negate(expression(unary_precedence, depth + 1));
    if (accept("~")) return call("Not", expression(unary_precedence, depth + 1));
    if (accept("not ")) return call("Not", expression(comparison_precedence, depth + 1));
    if (accept("(")) {
      Expr group = arguments_of("Tuple", depth);
      return group.args.size() == 1 ? std::move(group.args[0]) : std::move(group);
    }
    expect(skip_spaces());
    if (is_digit(rest_[0])) return number();
    const std::string_view name = word();
    expect(!name.empty());
    if (accept("(")) {
      if (name == "Symbol" || name == "Integer" || name == "Float") return atom(name);
      return arguments_of(name == "Eq" ? "Equality" : name == "Ne" ? "Unequality" : name, depth);
    }
    if (name == "true" || name == "True") return {.integer = 1};
    if (name == "false" || name == "False") return {.integer = 0};
    if (name == "oo" || name == "int_oo") return real(INFINITY);
    if (name == "nan") return real(NAN);
    return {.kind = Kind::symbol, .name = std::string(name)};
  }

  // Takes operators of at least this precedence.
  Expr expression(int precedence, int depth) {
    expect(depth < max_depth);
    Expr left = operand(depth);
    std::optional<Expr> middle;  // The b of a < b < c.
    while (skip_spaces()) {
      const Operator* op = std::ranges::find_if(operators, [&](auto& op) { return rest_.starts_with(op.token); });
      if (op == std::end(operators) || op->precedence < precedence) break;
      accept(op->token);
      // A power groups to the right. The others group to the left, where each makes the tree deeper.
      Expr right = expression(op->precedence + (op->token != "**"), ++depth);
      if (op->precedence == comparison_precedence) {
        // Each link copies its operand, so chains inside chains would double in size at each level.
        expect(!middle || !has_chain_);
        has_chain_ |= middle.has_value();
        left = middle ? call("And", std::move(left), call(op->function, std::move(*middle), right))
                      : call(op->function, std::move(left), right);
        middle = std::move(right);
        continue;
      }
      left = call(op->function, std::move(left), op->token == "-" ? negate(std::move(right)) : std::move(right));
    }
    return left;
  }

  std::string_view rest_;
  bool has_chain_ = false;
};

}  // namespace

std::optional<Expr> parse_sympy(std::string_view text) {
  try {
    return Parser(text).whole();
  } catch (const Malformed&) {
    return std::nullopt;
  }
}

}  // namespace ptec::pt2
