// Rewrites of a language model's KV caches. They come after quantizing, so calibration sees plain f32 ones.
#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// A read_state, the put of this call's rows that alone reads it, and the write_state of the result.
struct CacheUpdate {
  Node *read, *put, *write;

  Value positions() const { return put->input(1); }
  Value rows() const { return put->input(2); }
  Value updated() const { return put->output(); }
  int64_t axis() const;
  int64_t capacity() const { return updated().size(axis()).value(); }
  // Adds, ahead of the put, the update of a buffer that starts as `initial`, and has it written back in place of this
  // one. The caller moves the other readers over to the result.
  Value redirect(const Constant& initial, Value positions, Value rows) const;
};
std::vector<CacheUpdate> cache_updates(const Graph& graph);

// Stores as f16 the f32 caches that only attention reads. A number beyond f16's range becomes the nearest within it.
bool halve_kv_caches(Graph& graph);

// After trim-attention: makes a ring of each cache that is read only through a sliding window. It holds the window and
// the rest of one call's tokens. Returns the window of each such cache.
Ints keep_only_windows(Graph& graph);

// Makes a call that goes past the end of the context give `stop_token`, where it would have failed. Such a call leaves
// all earlier positions as they are. Returns false, with no change, if it cannot tell the tokens' positions.
bool stop_at_context_end(Graph& graph, int64_t context, int64_t stop_token);

}  // namespace ptec::inline passes
