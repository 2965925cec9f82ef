// The masks that decoders make from their tokens' positions. In each, the keys are 0, 1, 2, ... along the last axis.
#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// `x` before it was reshaped or broadcast.
Value unshaped(Value x);

// p, if `mask` is keys <= p, so that no query sees a key past its own p. Otherwise null.
Value causal_limit(Value mask);

// (keys <= positions) & (positions - width < keys)
struct SlidingMask {
  Value positions;  // Unshaped.
  int64_t width;
};
std::optional<SlidingMask> as_sliding_mask(Value mask);

}  // namespace ptec::inline passes
