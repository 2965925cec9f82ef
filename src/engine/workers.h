#pragma once

#include <memory>
#include <vector>

#include "base/numeric.h"
#include "base/thread_pool.h"
#include "kernels/kernels.h"

namespace ptec::inline engine {

using kernels::divide_round_up;

// Memory for the steps of a task. It grows to the most that is asked of it, and so stops allocating.
class Scratch {
 public:
  // Valid until the next call. `most` is what the same step may come to ask as a KV cache fills: pages that are never
  // touched cost nothing, and no later call then has to allocate.
  template <class T = float>
  T* take(int64_t count, int64_t most = 0) {
    const size_t size = checked_mul(count, sizeof(T)), wanted = most > count ? checked_mul(most, sizeof(T)) : size;
    if (wanted > capacity_) grow(wanted);
    if (size > size_) size_ = size;
    return reinterpret_cast<T*>(memory_.get());
  }
  void grow_to(const Scratch& other) {
    if (other.capacity_ > capacity_) grow(other.capacity_);
  }
  // The most that has been used.
  size_t size() const { return size_; }

 private:
  void grow(size_t capacity);
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0, capacity_ = 0;
};

// One thread's scratch buffers.
struct Workspace {
  Scratch operand, weights, result;
};

// The threads of one instance of a model, and their memory.
class Workers {
 public:
  // 0 threads means every CPU.
  explicit Workers(int threads);
  ~Workers();
  int64_t threads() const { return std::ssize(workspaces_); }
  size_t scratch_bytes() const;
  // Gives each thread the scratch memory that any has needed, as next time it may get other tasks.
  void level_workspaces();

  // Calls task(k, workspace) with each of 0 to count - 1, in any order and on any thread. Tasks may not start tasks.
  // `cost` is roughly the multiply-adds in all of them: little work is not worth waking a thread.
  template <class Task>
  void parallel_for(int64_t count, double cost, const Task& task) {
    dispatch(count, cost, &task, [](const void* erased, int64_t k, Workspace& workspace) {
      (*static_cast<const Task*>(erased))(k, workspace);
    });
  }
  // Calls task(first, end, workspace) with ranges of items, each of which is `size` elements to pass over.
  template <class Task>
  void parallel_ranges(int64_t count, int64_t size, const Task& task) {
    const int64_t length = divide_round_up(1 << 13, size > 0 ? size : 1);
    parallel_for(divide_round_up(count, length), 8.0 * static_cast<double>(count * size),
                 [&](int64_t k, Workspace& workspace) {
                   task(k * length, count < (k + 1) * length ? count : (k + 1) * length, workspace);
                 });
  }

  Scratch shared, index;  // For what the tasks of one step have in common.

 private:
  void dispatch(int64_t count, double cost, const void* task, void (*call)(const void*, int64_t, Workspace&));

  std::vector<Workspace> workspaces_;
  std::unique_ptr<ThreadPool> pool_;  // If null, the caller does all the work.
};

}  // namespace ptec::inline engine
