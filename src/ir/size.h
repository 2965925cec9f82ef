#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/numeric.h"
#include "base/text.h"

namespace ptec {

struct Atom;
using Bindings = std::map<std::string, int64_t>;  // The value of each symbol, by name.

// A number, or a polynomial over bounded symbols. The form is canonical, so == means "provably equal", and != only
// "not provably equal".
class Size {
 public:
  static constexpr int64_t unbounded = INT64_MAX;
  struct Term {
    int64_t coefficient;
    std::vector<std::shared_ptr<const Atom>> factors;
  };

  Size(int64_t value = 0) : constant_(value) {}
  static Size symbol(const std::string& name, int64_t lower, int64_t upper);

  bool is_static() const { return !terms_; }
  // Refuses a size that varies.
  int64_t value() const;
  // Bounds that always hold, and may be loose. Either may be ±unbounded.
  int64_t lower() const { return range().first; }
  int64_t upper() const { return range().second; }
  int64_t evaluate(const Bindings& bindings) const;
  // The value when every symbol is at its upper bound. Unlike upper(), these agree with each other across a graph.
  int64_t sample() const;

  // The size is constant() plus these.
  const std::vector<Term>& terms() const;
  int64_t constant() const { return constant_; }
  // The symbol s, if the size is a * s + b.
  const Atom* linear_symbol() const;
  std::vector<const Atom*> symbols() const;

  friend bool operator==(const Size& a, const Size& b);
  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator/(const Size& a, const Size& b);  // Rounds down.
  friend Size operator%(const Size& a, const Size& b);  // Has the sign of b.
  friend Size min(const Size& a, const Size& b);
  friend Size max(const Size& a, const Size& b);
  friend Size operator-(const Size& a) { return a * -1; }
  friend Size operator-(const Size& a, const Size& b) { return a + -b; }
  friend std::string to_string(const Size& size);

 private:
  Size(int64_t constant, std::vector<Term> terms);
  explicit Size(Atom atom);
  std::pair<int64_t, int64_t> range() const;
  Size divide_by_number(int64_t divisor) const;
  std::optional<Size> divide_exactly(const Term& divisor) const;

  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

// A factor that cannot be multiplied out: a symbol, or a function of two sizes.
struct Atom {
  enum class Kind : uint8_t { symbol, floor_div, mod, min, max };
  Kind kind;
  std::string text;  // Identifies it. For a symbol, the name.
  int64_t lower, upper;
  Size a, b;
};

inline Size ceil_div(const Size& a, const Size& b) { return (a + b - 1) / b; }
// False only if they can never be equal. The exporter has already proved what we cannot.
bool may_equal(const Size& a, const Size& b);

using Shape = std::vector<Size>;
Shape shape_of(const Ints& sizes);
Size product(const Shape& shape, size_t first = 0, size_t last = SIZE_MAX);
bool is_static(const Shape& shape);
// Refuses a shape that varies.
Ints fixed(const Shape& shape);
Ints evaluate(const Shape& shape, const Bindings& bindings);

}  // namespace ptec
