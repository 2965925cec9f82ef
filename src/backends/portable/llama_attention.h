#pragma once

#include "ir/graph.h"

namespace ptec::portable {

// Gives causal attention over a cache to llama::custom_sdpa, which reads the cache where it lies. That kernel is in a
// library of its own, and wants positions before heads, so such caches are laid out anew.
bool use_llama_attention(Graph& graph);

}  // namespace ptec::portable
