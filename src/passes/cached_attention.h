// Attention over a KV cache, for backends that would otherwise pass over all of it.
#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// Lets attention read a KV cache only up to the last key that its mask can show. Heads that share keys become rows of
// one head, so that each key is read once.
bool trim_attention(Graph& graph);

}  // namespace ptec::inline passes
