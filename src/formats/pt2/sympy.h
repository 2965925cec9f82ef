#pragma once

#include "formats/pt2/pt2.h"

namespace ptec::pt2 {

// Reads sympy's constructor form, Add(Symbol('s0', integer=True), Integer(1)), or its infix form, s0 + 1.
// Both give the constructors' names: a - b is Add(a, Mul(-1, b)), a >= b is GreaterThan(a, b), a / b is IntTrueDiv(a,
// b). Infinities, and integers past 64 bits, are reals. Empty if the text is malformed or nests too deeply.
// Python's `and`, `or`, `not`, chained comparisons and dotted names are read too, as an export's guards have them.
std::optional<Expr> parse_sympy(std::string_view text);

}  // namespace ptec::pt2
