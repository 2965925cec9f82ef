// An output that joins unlike things, such as boxes and scores, hides the loss of the smaller in a figure for the
// whole.
#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

struct OutputPart {
  std::string name;  // Such as "part 2 of 3".
  Ints positions;    // Of its elements in the output.
};

// The parts of the concatenation that `output` is, or of a product with very unlike factors, perhaps after moves and
// elementwise ops. None if it is no such thing, or a stack of many. Parts with too few elements for a figure are left
// out.
std::vector<OutputPart> output_parts(Value output, const Bindings& sizes);

}  // namespace ptec::inline passes
