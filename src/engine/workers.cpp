#include "engine/workers.h"

#include <algorithm>
#include <atomic>

#include "base/bytes.h"
#include "base/thread_pool.h"
#include "base/threads.h"

namespace ptec::inline engine {

void Scratch::grow(size_t capacity) {
  memory_.reset();
  capacity_ = 0;
  memory_ = allocate(capacity);
  capacity_ = capacity;
}

Workers::Workers(int threads) {
  if (threads == 0) threads = available_cpus();
  if (threads > 1) pool_ = std::make_unique<ThreadPool>(threads - 1);
  workspaces_.resize(pool_ ? pool_->helpers() + 1 : 1);
}

Workers::~Workers() = default;

size_t Workers::scratch_bytes() const {
  size_t total = shared.size() + index.size();
  for (const Workspace& workspace : workspaces_)
    total += workspace.operand.size() + workspace.weights.size() + workspace.result.size();
  return total;
}

void Workers::level_workspaces() {
  for (Scratch Workspace::* part : {&Workspace::operand, &Workspace::weights, &Workspace::result}) {
    Scratch& first = workspaces_[0].*part;
    for (const Workspace& other : workspaces_) first.grow_to(other.*part);
    for (Workspace& other : workspaces_) (other.*part).grow_to(first);
  }
}

void Workers::dispatch(int64_t count, double cost, const void* task, void (*call)(const void*, int64_t, Workspace&)) {
  // A few microseconds.
  constexpr double min_shared_cost = 2e5;
  if (!pool_ || count < 2 || cost < min_shared_cost) {
    for (int64_t k = 0; k < count; ++k) call(task, k, workspaces_[0]);
    return;
  }
  // Each thread starts on a run of its own, so that from step to step it meets the data that it has just written. Then
  // it steals work from the others.
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };
  constexpr int64_t max_shares = 64;
  Share shares[max_shares];
  const int64_t parts = std::min(threads(), max_shares);
  for (int64_t k = 0; k < parts; ++k) {
    shares[k].next = count * k / parts;
    shares[k].end = count * (k + 1) / parts;
  }
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  auto work = [&](int thread) {
    try {
      for (int64_t part = 0; part < parts; ++part) {
        Share& share = shares[(thread + part) % parts];
        while (share.next < share.end)
          if (const int64_t k = share.next++; k < share.end) call(task, k, workspaces_[thread]);
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  pool_->run([](void* erased, int thread) { (*static_cast<decltype(work)*>(erased))(thread); }, &work);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ptec::inline engine
