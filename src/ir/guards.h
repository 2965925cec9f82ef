// Conditions on sizes, as margins: a condition holds where its margin is not negative.
#pragma once

#include "ir/method.h"

namespace ptec {

inline Size margin_of_zero(const Size& size) { return min(size, -size); }
inline Size margin_of_nonzero(const Size& size) { return max(size, -size) - 1; }

// Refuses sizes that break one of the method's guards.
void check_guards(const Method& method, const Bindings& sizes);

// The least and the most that each symbol may be.
using SymbolRanges = std::map<std::string, std::pair<int64_t, int64_t>>;
// Sizes near `wanted` that pass the method's guards, or as many of them as a short search can.
Bindings nearest_allowed(const Method& method, const Bindings& wanted, const SymbolRanges& ranges);
// The same, near the upper bounds of the inputs' symbols.
Bindings largest_allowed(const Method& method);

}  // namespace ptec
