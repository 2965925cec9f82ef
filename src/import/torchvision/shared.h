// What the importers of torchvision's ops share.
#pragma once

#include "import/call.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::inline importing {

// The nodes that are added from here on are neither quantized nor done in f16, and so stay off an NPU.
inline void keep_exact(Graph& graph, const std::string& reason) {
  Origin origin = graph.origin();
  origin.placement = {Placement::on_cpu, reason};
  graph.set_origin(origin);
}

// A new size from 1 to `most`, which an op is about to define. No op then has to allow for an empty tensor.
inline Size positive_data_size(Call& c, int64_t most) {
  const Size size = c.data_size(most);
  return size.is_static() ? size : Size::symbol(to_string(size), 1, size.upper());
}

// The positions of a vector's true elements, of which there is at least one and at most `most`.
inline Value some_true_positions(Call& c, Value flags, int64_t most = Size::unbounded) {
  return flatten(add_op(Nonzero{positive_data_size(c, std::min(most, flags.size(0).upper()))}, {flags}));
}

}  // namespace ptec::inline importing
