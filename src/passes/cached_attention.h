// Attention over a cache, for backends that would otherwise pass over all of it.
#pragma once

#include "ir/graph.h"

namespace ptec {

// p, if `mask` is [0, 1, 2, ...] <= p along its last axis, so that no query sees a key past its own p. Otherwise null.
Value causal_limit(Value mask);

// Lets attention read a cache only up to the last key that its mask can show. Heads that share keys become rows of one
// head, so that each key is read once.
bool trim_attention(Graph& graph);

}  // namespace ptec
