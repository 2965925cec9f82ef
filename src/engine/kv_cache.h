// KV caches, and any other state that a graph only puts slices into. They are updated in place.
#pragma once

#include "engine/view.h"
#include "ops/state.h"

namespace ptec::inline engine {

// A read_state, the put that alone reads it, and the write_state of the result, as one step.
class KvCache {
 public:
  // The put whose result the node writes back, if it is the end of such a chain.
  static const Node* put_behind(const Node& write);
  KvCache(const Node& put, Planner& planner);

 private:
  friend class KvCacheMemory;
  const ReadState* state_;
  bool starts_as_zeros_;
  int64_t outer_, size_, slice_bytes_;
  int positions_;
  Size count_;
  BroadcastRuns slices_;
};

// One instance's buffers for the caches of a graph.
class KvCacheMemory {
 public:
  // Starts a call. A value is copied unless it is the one that the last call left, and only the session holds it. So a
  // copy of the session's state never changes, nor does an initial value.
  void open(const std::vector<KvCache>& caches, const Session& session);
  // Returns where the result is.
  std::byte* put(const std::vector<KvCache>& caches, size_t k, const Call& call);
  // A call ends with one of these.
  void commit(const std::vector<KvCache>& caches, Session& session);
  void undo();
  bool holds(const std::byte* place) const;

 private:
  struct Buffer {
    std::shared_ptr<std::byte> memory;
    size_t size = 0;
    bool fresh = false;  // The session does not have it yet.
  };
  std::vector<Buffer> buffers_;
  std::map<const std::byte*, const std::byte*> starts_;  // Of the buffers, by their ends.
  // What this call has overwritten.
  std::vector<std::span<std::byte>> undo_places_;
  std::vector<std::byte> undo_bytes_;
};

}  // namespace ptec::inline engine
