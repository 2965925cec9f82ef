// What the importers of views, rearrangements and indexing share.
#pragma once

#include "import/call.h"
#include "ops/elementwise.h"

namespace ptec::inline importing {

// A position that may count from the end.
Size from_start(const Size& index, const Size& size);
// `x` broadcast as in an assignment, which drops surplus leading axes of size 1.
Value assigned(Value x, const Shape& shape);
// As Tensor.unfold: `axis` counts the windows, and a new last axis runs through each.
Value sliding_windows(Value x, int64_t axis, const Size& size, int64_t step);
// The diagonal of two axes, as a new last axis.
Value diagonal_of(Value x, int64_t offset, int64_t first, int64_t second, const Size& length);
// Column minus row, at each place of a matrix.
Value diagonal_numbers(Graph& graph, const Size& rows, const Size& columns);
// `mode` is "reflect", "replicate" or "circular". A negative amount crops.
Value pad_from_itself(Value x, int64_t axis, const Size& before, const Size& after, std::string_view mode);
Value roll_axis(Value x, int64_t axis, const Size& shift);
// For each of `count` positions, how many of `offsets`, which are from 0 to `count`, are at or before it.
Value count_offsets_reached(Value offsets, const Size& count);

}  // namespace ptec::inline importing
