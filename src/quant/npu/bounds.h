// How large a value can be that is worked out from integers, flags, counters and constants alone.
#pragma once

#include "quant/npu/placing.h"

namespace ptec::inline quant {

struct Bound {
  enum Basis : uint8_t {
    known,     // From dtypes, constants and the sizes of tables.
    probable,  // It follows from what looks like a mask or a setting in the samples, but may be a position or a time.
    open,      // It follows from an id, a length or a counter. `reach` is then some way past the samples.
  };
  double reach = 0;
  Basis basis = known;
};
// By value. Constants have none, as they may be large weights.
using Bounds = std::vector<std::optional<Bound>>;

Bounds find_bounds(const Graph& graph, const Extents& extents);
// Of a constant, or else the entry in `bounds`.
std::optional<Bound> bound_of(Value x, const Bounds& bounds);
// The size of the smallest table that `x` picks from, as it is or after moves. Infinite if there is none.
double table_size(Value x);

}  // namespace ptec::inline quant
