// State that a graph only puts slices into, such as a language model's keys and values. It is changed where it lies.
#pragma once

#include "engine/view.h"

namespace ptec {

struct ReadState;

// A read_state, the put that alone reads it, and the write_state of the result, as one step.
class Cache {
 public:
  // The put whose result the node writes back, if it is the end of such a chain.
  static const Node* put_behind(const Node& write);
  Cache(const Node& put, Planner& planner);

 private:
  friend class CacheMemory;
  const ReadState* state_;
  bool starts_as_zeros_;
  int64_t outer_, size_, slice_bytes_;
  int positions_;
  Size count_;
  Runs slices_;
};

// One instance's buffers for the caches of a graph.
class CacheMemory {
 public:
  // Starts a call. A value is copied unless it is the one that the last call left, and only the session holds it. So a
  // copy of the session's state never changes, nor does an initial value.
  void open(const std::vector<Cache>& caches, const Session& session);
  // Returns where the result is.
  std::byte* put(const std::vector<Cache>& caches, size_t k, const Call& call);
  // A call ends with one of these.
  void commit(const std::vector<Cache>& caches, Session& session);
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
  std::vector<std::span<std::byte>> places_;
  std::vector<std::byte> earlier_;
};

}  // namespace ptec
