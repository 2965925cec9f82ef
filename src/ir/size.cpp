#include "ir/size.h"

#include <algorithm>
#include <numeric>

namespace ptec {
namespace {

using Term = Size::Term;
using Kind = Atom::Kind;
using Range = std::pair<int64_t, int64_t>;
constexpr int64_t unbounded = Size::unbounded;
// Far above any real model; they stop expressions that double at each step.
constexpr size_t most_terms = 256, longest_text = 4096;

bool infinite(int64_t bound) { return bound >= unbounded || bound <= -unbounded; }
// `open` is the end that says nothing: -unbounded for lower bounds, and unbounded for upper ones.
int64_t add_bounds(int64_t a, int64_t b, int64_t open) {
  if (a == open || b == open) return open;
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? (a > 0 ? unbounded : -unbounded) : std::max(sum, -unbounded);
}
int64_t multiply_bounds(int64_t a, int64_t b) {
  int64_t result = 0;
  if (!__builtin_mul_overflow(a, b, &result)) return std::max(result, -unbounded);
  return (a > 0) == (b > 0) ? unbounded : -unbounded;
}
int64_t divide_bounds(int64_t a, int64_t b) { return infinite(a) ? a : floor_div(a, b); }

template <class Function>
Range corners(Range a, Range b, Function f) {
  return std::minmax({f(a.first, b.first), f(a.first, b.second), f(a.second, b.first), f(a.second, b.second)});
}

bool atom_before(const std::shared_ptr<const Atom>& a, const std::shared_ptr<const Atom>& b) {
  return a->text < b->text;
}
bool term_before(const Term& a, const Term& b) {
  return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                                      atom_before);
}
bool like_terms(const Term& a, const Term& b) { return !term_before(a, b) && !term_before(b, a); }

Atom function_atom(Kind kind, const char* name, const Size& a, const Size& b, Range range) {
  Atom atom{kind, fmt::format("{}({},{})", name, a, b), range.first, range.second, a, b};
  require(atom.text.size() <= longest_text, "a size expression is too long");
  return atom;
}

}  // namespace

Size::Size(int64_t constant, std::vector<Term> terms) : constant_(constant) {
  std::sort(terms.begin(), terms.end(), term_before);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty())
      constant_ = checked_add(constant_, term.coefficient);
    else if (!merged.empty() && like_terms(merged.back(), term))
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    else
      merged.push_back(std::move(term));
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  require(merged.size() <= most_terms, "a size expression is too long");
  if (!merged.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
}

Size::Size(Atom atom) : constant_(0) {
  if (atom.lower == atom.upper)
    constant_ = atom.lower;
  else
    *this = Size(0, {{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

Size Size::symbol(const std::string& name, int64_t lower, int64_t upper) {
  require(lower <= upper, "the size {} must be at least {} and at most {}", name, lower, upper);
  return Size(Atom{Kind::symbol, name, std::max(lower, -unbounded), upper});
}

const std::vector<Term>& Size::terms() const {
  static const std::vector<Term> none;
  return terms_ ? *terms_ : none;
}

int64_t Size::value() const {
  if (terms_)
    throw Error("it needs a fixed size, and this one ({}) varies from call to call", *this)
        .help("fix the input sizes with --shape, or export with that axis static");
  return constant_;
}

Range Size::range() const {
  // Bounds can always be negated.
  Range total{std::max(constant_, -unbounded), std::max(constant_, -unbounded)};
  for (const Term& term : terms()) {
    Range part{term.coefficient, term.coefficient};
    for (const auto& atom : term.factors) part = corners(part, {atom->lower, atom->upper}, multiply_bounds);
    total = {add_bounds(total.first, part.first, -unbounded), add_bounds(total.second, part.second, unbounded)};
  }
  return total;
}

int64_t Size::evaluate(const Bindings& bindings) const {
  const auto value_of = [&](const Atom& atom) {
    if (atom.kind == Kind::symbol) {
      const auto bound = bindings.find(atom.text);
      require(bound != bindings.end(), "nothing gives the size {} a value", atom.text);
      return bound->second;
    }
    const Size a = atom.a.evaluate(bindings), b = atom.b.evaluate(bindings);
    if (atom.kind == Kind::floor_div) return (a / b).constant_;
    return (atom.kind == Kind::mod ? a % b : atom.kind == Kind::min ? min(a, b) : max(a, b)).constant_;
  };
  int64_t total = constant_;
  for (const Term& term : terms()) {
    int64_t part = term.coefficient;
    for (const auto& atom : term.factors) part = checked_mul(part, value_of(*atom));
    total = checked_add(total, part);
  }
  return total;
}

int64_t Size::sample() const {
  Bindings largest;
  for (const Atom* symbol : symbols()) largest[symbol->text] = symbol->upper;
  return evaluate(largest);
}

const Atom* Size::linear_symbol() const {
  if (terms().size() != 1 || terms()[0].factors.size() != 1) return nullptr;
  const Atom* atom = terms()[0].factors[0].get();
  return atom->kind == Kind::symbol ? atom : nullptr;
}

std::vector<const Atom*> Size::symbols() const {
  std::vector<const Atom*> found;
  for (const Term& term : terms())
    for (const auto& atom : term.factors) {
      if (atom->kind == Kind::symbol) found.push_back(atom.get());
      for (const Size* operand : {&atom->a, &atom->b})
        for (const Atom* symbol : operand->symbols()) found.push_back(symbol);
    }
  return found;
}

bool operator==(const Size& a, const Size& b) {
  const auto same = [](const Term& x, const Term& y) { return x.coefficient == y.coefficient && like_terms(x, y); };
  return a.constant_ == b.constant_ && (a.terms_ == b.terms_ || std::ranges::equal(a.terms(), b.terms(), same));
}

Size operator+(const Size& a, const Size& b) {
  const int64_t constant = checked_add(a.constant_, b.constant_);
  if (a.is_static() && b.is_static()) return constant;
  std::vector<Term> terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return {constant, std::move(terms)};
}

Size operator*(const Size& a, const Size& b) {
  if (a.is_static() && b.is_static()) return checked_mul(a.constant_, b.constant_);
  require(a.terms().size() * b.terms().size() <= 4 * most_terms, "a size expression is too long");
  std::vector<Term> left = a.terms(), right = b.terms(), terms;
  left.push_back({a.constant_});
  right.push_back({b.constant_});
  for (const Term& x : left)
    for (const Term& y : right) {
      Term& term = terms.emplace_back(Term{checked_mul(x.coefficient, y.coefficient), x.factors});
      for (const auto& atom : y.factors)
        term.factors.insert(std::upper_bound(term.factors.begin(), term.factors.end(), atom, atom_before), atom);
      require(term.factors.size() <= most_terms, "a size expression is too long");
    }
  return {0, std::move(terms)};
}

std::optional<Size> Size::divide_exactly(const Term& divisor) const {
  std::vector<Term> quotient = terms();
  if (constant_ != 0) quotient.push_back({constant_});
  for (Term& term : quotient) {
    if (floor_mod(term.coefficient, divisor.coefficient) != 0) return std::nullopt;
    term.coefficient = floor_div(term.coefficient, divisor.coefficient);
    for (const auto& atom : divisor.factors) {
      const auto at = std::lower_bound(term.factors.begin(), term.factors.end(), atom, atom_before);
      if (at == term.factors.end() || (*at)->text != atom->text) return std::nullopt;
      term.factors.erase(at);
    }
  }
  return Size(0, std::move(quotient));
}

// (d * whole + rest) / d = whole + rest / d, with `rest` in lowest terms.
Size Size::divide_by_number(int64_t divisor) const {
  std::vector<Term> whole_terms, rest_terms;
  int64_t common = divisor;
  for (const Term& term : terms()) {
    const bool divides = term.coefficient % divisor == 0;
    (divides ? whole_terms : rest_terms).push_back({term.coefficient / (divides ? divisor : 1), term.factors});
    common = std::gcd(common, term.coefficient % divisor);
  }
  for (Term& term : rest_terms) term.coefficient /= common;
  Size whole(floor_div(constant_, divisor), std::move(whole_terms));
  const Size rest(floor_mod(constant_, divisor) / common, std::move(rest_terms));
  divisor /= common;
  if (rest.is_static()) return whole;
  if (const Term& term = rest.terms()[0];
      rest.terms().size() == 1 && term.coefficient == 1 && term.factors.size() == 1) {
    // (x / a + c) / d = (x + c * a) / (a * d)
    const Atom& inner = *term.factors[0];
    if (inner.kind == Kind::floor_div && inner.b.is_static())
      return whole + (inner.a + inner.b * rest.constant_) / (inner.b * divisor);
  }
  return whole + Size(function_atom(Kind::floor_div, "div", rest, divisor,
                                    corners(rest.range(), {divisor, divisor}, divide_bounds)));
}

Size operator/(const Size& a, const Size& b) {
  if (b.is_static()) {
    require(b.constant_ != 0, "a size is divided by zero");
    if (a.is_static()) return floor_div(a.constant_, b.constant_);
    return b.constant_ < 0 ? -a / -b : a.divide_by_number(b.constant_);
  }
  if (a == b) return 1;
  if (b.constant_ == 0 && b.terms().size() == 1)
    if (const std::optional<Size> quotient = a.divide_exactly(b.terms()[0])) return *quotient;
  const int64_t magnitude = std::max(a.upper(), -a.lower());
  const Range range = b.lower() >= 0 ? corners(a.range(), {std::max<int64_t>(b.lower(), 1), b.upper()}, divide_bounds)
                                     : Range{-magnitude, magnitude};
  return Size(function_atom(Kind::floor_div, "div", a, b, range));
}

Size operator%(const Size& a, const Size& b) {
  Size rest = a - a / b * b;
  if (rest.is_static() || (rest.lower() >= 0 && rest.upper() < b.lower())) return rest;
  const Range range{b.lower() < 0 ? b.lower() : 0, b.upper() > 0 ? add_bounds(b.upper(), -1, unbounded) : 0};
  return Size(function_atom(Kind::mod, "mod", a, b, range));
}

Size min(const Size& a, const Size& b) {
  // An open slice ends at the largest integer, from which nothing can be subtracted.
  if (a.upper() <= b.lower() || b.upper() <= a.lower()) return a.upper() <= b.lower() ? a : b;
  const Size gap = b - a;
  if (gap.lower() >= 0 || gap.upper() <= 0) return gap.lower() >= 0 ? a : b;
  if (to_string(b) < to_string(a)) return min(b, a);
  return Size(function_atom(Kind::min, "min", a, b, {std::min(a.lower(), b.lower()), std::min(a.upper(), b.upper())}));
}

Size max(const Size& a, const Size& b) {
  const Size least = min(a, b);
  if (least == a || least == b) return least == a ? b : a;
  if (to_string(b) < to_string(a)) return max(b, a);
  return Size(function_atom(Kind::max, "max", a, b, {std::max(a.lower(), b.lower()), std::max(a.upper(), b.upper())}));
}

std::string to_string(const Size& size) {
  std::string text;
  for (const Term& term : size.terms()) {
    text += term.coefficient < 0 ? "-" : text.empty() ? "" : "+";
    if (term.coefficient != 1 && term.coefficient != -1)
      text += std::to_string(term.coefficient).substr(term.coefficient < 0) + "*";
    for (const auto& atom : term.factors) text += atom->text + "*";
    text.pop_back();
  }
  if (text.empty()) return std::to_string(size.constant_);
  return size.constant_ == 0 ? text : fmt::format("{}{:+}", text, size.constant_);
}

bool may_equal(const Size& a, const Size& b) {
  if (a == b) return true;
  const Size difference = a - b;
  return difference.lower() <= 0 && difference.upper() >= 0;
}

Shape shape_of(const Ints& sizes) { return {sizes.begin(), sizes.end()}; }

Size product(const Shape& shape, size_t first, size_t last) {
  Size total = 1;
  for (size_t axis = first; axis < std::min(last, shape.size()); ++axis) total = total * shape[axis];
  return total;
}

bool is_static(const Shape& shape) { return std::ranges::all_of(shape, &Size::is_static); }

Ints fixed(const Shape& shape) {
  Ints sizes;
  for (const Size& size : shape) sizes.push_back(size.value());
  return sizes;
}

Ints evaluate(const Shape& shape, const Bindings& bindings) {
  Ints sizes;
  for (const Size& size : shape) sizes.push_back(size.evaluate(bindings));
  return sizes;
}

}  // namespace ptec
