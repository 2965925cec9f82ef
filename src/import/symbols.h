#pragma once

#include <map>
#include <set>
#include <utility>

#include "formats/pt2/pt2.h"
#include "import/import.h"

namespace ptec::inline importing {

// The export's symbols, and its sympy expressions over them as sizes or as rank-0 tensors.
class Symbols {
 public:
  Symbols(const pt2::Program& program, const ImportOptions& options);

  Size size(const pt2::Expr& expr);
  Shape sizes(const std::vector<pt2::Expr>& exprs);
  // A size with the sign of a - b, which may be fractions. Refuses those that have no exact form.
  Size compare(const pt2::Expr& a, const pt2::Expr& b);
  // An i64, f64 or bool.
  Value value(const pt2::Expr& expr, Graph& graph);
  // Refuses an expression that varies.
  double number(const pt2::Expr& expr);

  // The size that an op is about to define from its data, which cannot be above `most`. `expr` is the export's
  // name for it; null makes a symbol that the export does not have.
  Size define(const pt2::Expr* expr, int64_t most);
  // For an upper bound that PyTorch gets wrong, and the assertion in which it then repeats that.
  void forget_bound(const pt2::Expr& symbol, const Size& mistaken);
  // The same for a count that PyTorch takes to be at least 2 only so as to trace it as if it were not 0 or 1.
  void allow_under_two(const pt2::Expr& symbol);
  bool repeats_forgotten_bound(const pt2::Expr& condition);
  // Binds the symbol in `expr` to the one element of `x`. False if the export takes that for a number that it has.
  bool define_item(const pt2::Expr& expr, Value x);
  // What the bounds of the symbols that were defined since the last call assume of the data.
  std::vector<SizeGuard> take_assumptions() { return std::exchange(assumptions_, {}); }
  bool is_input(const std::string& name) const { return inputs_.contains(name); }
  bool has_value(const std::string& name) const { return is_input(name) || is_defined(name) || items_.contains(name); }
  // An expression that stands for something which was worked out elsewhere.
  pt2::Expr name(const Size& size);
  pt2::Expr name(Value number);
  // A new symbol from 0 to `most`, and whether define() has since been given it.
  pt2::Expr fresh(int64_t most);
  bool is_defined(const std::string& name) const { return defined_.contains(name); }
  // A size of any sign, which is the value of the rank-0 integer `x` for the nodes that follow.
  Size define_integer(Value x);
  // Refuses bounds that named no symbol.
  void check_bounds_used() const;

 private:
  using Fraction = std::pair<Size, Size>;
  struct Range {
    int64_t lower = -Size::unbounded, upper = Size::unbounded;
  };
  Size symbol(const std::string& name);
  void note_assumptions(const std::string& name, Range possible);
  Size rounded(const pt2::Expr& expr);
  Fraction fraction(const pt2::Expr& expr, bool& exact);
  void apply_options(const pt2::Program& program, const ImportOptions& options);

  std::map<std::string, Range> ranges_;
  std::map<std::string, Size> sizes_, forgotten_bounds_;
  std::map<std::string, Value> items_;
  std::map<std::string, int64_t> bounds_;
  std::set<std::string> defined_, inputs_, may_be_under_two_;
  std::vector<SizeGuard> assumptions_;
  int made_ = 0;
};

}  // namespace ptec::inline importing
