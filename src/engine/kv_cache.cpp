#include "engine/kv_cache.h"

#include <algorithm>

#include "base/pages.h"
#include "ops/index.h"
#include "ops/state.h"
#include "ops/zeros.h"

namespace ptec::inline engine {

const Node* KvCache::put_behind(const Node& write) {
  const auto* put = write.as<WriteState>() ? write.input().from<Put>() : nullptr;
  if (!put || put->accumulate) return nullptr;
  const Node& node = write.input().producer();
  const Value old = node.input();
  const auto* read = old.from<ReadState>();
  return read && read->name == write.as<WriteState>()->name && has_one_use(old) && old.rank() <= max_axes &&
                 old.type().count() != 0
             ? &node
             : nullptr;
}

KvCache::KvCache(const Node& put, Planner& planner)
    : state_(put.input().from<ReadState>()),
      starts_as_zeros_(is_zeros(state_->initial)),
      positions_(planner.read(put.input(1))),
      count_(planner.share(put.input(1).size(0))),
      slices_(put.input(2), put.input(2).shape(), put.as<Put>()->axis + 1, planner) {
  const Lanes lanes(fixed(put.input().shape()), put.as<Put>()->axis);
  outer_ = lanes.outer;
  size_ = lanes.size;
  slice_bytes_ = lanes.inner * byte_size(put.input().dtype());
}

void KvCacheMemory::open(const std::vector<KvCache>& caches, const Session& session) {
  buffers_.resize(caches.size());
  undo_places_.clear();
  undo_bytes_.clear();
  for (size_t k = 0; k < caches.size(); ++k) {
    const KvCache& cache = caches[k];
    Buffer& buffer = buffers_[k];
    const auto written = session.state.find(cache.state_->name);
    const bool initial = written == session.state.end();
    buffer.fresh = initial || written->second.data() != buffer.memory.get() || buffer.memory.use_count() != 2;
    if (!buffer.fresh) continue;
    starts_.erase(buffer.memory.get() + buffer.size);
    const size_t size = cache.outer_ * cache.size_ * cache.slice_bytes_;
    // Pages that a long cache never fills cost nothing.
    buffer = {.memory = zeroed_pages(size), .size = size, .fresh = true};
    starts_[buffer.memory.get() + size] = buffer.memory.get();
    if (initial && cache.starts_as_zeros_) continue;
    const Tensor value = initial ? cache.state_->initial.load() : written->second;
    ensure(value.bytes().size() == buffer.size, "state keeps its size");
    std::memcpy(buffer.memory.get(), value.data(), buffer.size);
  }
}

std::byte* KvCacheMemory::put(const std::vector<KvCache>& caches, size_t k, const Call& call) {
  const KvCache& cache = caches[k];
  const std::span positions(call.at<int64_t>(cache.positions_), call(cache.count_));
  for (const int64_t at : positions) checked_position(at, cache.size_);
  const BroadcastRuns::Sized slices = cache.slices_(call);
  std::byte* first = buffers_[k].memory.get();
  for (int64_t outer = 0, run = 0; outer < cache.outer_; ++outer)
    for (const int64_t at : positions) {
      const std::span place(first + (outer * cache.size_ + at) * cache.slice_bytes_, cache.slice_bytes_);
      if (!buffers_[k].fresh) {
        undo_bytes_.insert(undo_bytes_.end(), place.begin(), place.end());
        undo_places_.push_back(place);
      }
      std::memcpy(place.data(), slices.at<std::byte>(run++), place.size());
    }
  return first;
}

void KvCacheMemory::commit(const std::vector<KvCache>& caches, Session& session) {
  for (size_t k = 0; k < caches.size(); ++k) {
    const Buffer& buffer = buffers_[k];
    if (!buffer.fresh) continue;
    const ReadState& state = *caches[k].state_;
    session.state[state.name] = Tensor(state.initial.type().dtype, fixed(state.initial.type().shape),
                                       Bytes(buffer.memory, {buffer.memory.get(), buffer.size}));
  }
  undo_places_.clear();
}

void KvCacheMemory::undo() {
  size_t end = 0;
  for (const std::span<std::byte> place : undo_places_) end += place.size();
  // Last first, as a position may have been written twice.
  for (; !undo_places_.empty(); undo_places_.pop_back()) {
    end -= undo_places_.back().size();
    std::memcpy(undo_places_.back().data(), &undo_bytes_[end], undo_places_.back().size());
  }
}

bool KvCacheMemory::holds(const std::byte* place) const {
  const auto above = starts_.upper_bound(place);
  return above != starts_.end() && place >= above->second;
}

}  // namespace ptec::inline engine
