#pragma once

#include <memory>
#include <vector>

#include "base/numeric.h"
#include "kernels/kernels.h"

namespace ptec {

class ThreadPool;

constexpr int64_t blocks_of(int64_t count, int64_t size) { return (count + size - 1) / size; }

// Memory for the steps of a task. It grows to the most that is asked of it, and so stops allocating.
class Scratch {
 public:
  // Valid until the next call.
  template <class T = float>
  T* take(int64_t count) {
    return reinterpret_cast<T*>(bytes(count * sizeof(T)));
  }
  size_t size() const { return size_; }

 private:
  std::byte* bytes(size_t size);
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0;
};

// What one thread works in.
struct Bench {
  Scratch operand, weights, result;
};

// The threads of one instance of a model, and their memory.
class Machine {
 public:
  // 0 threads means every CPU.
  explicit Machine(int threads);
  ~Machine();
  int64_t threads() const { return std::ssize(benches_); }
  size_t scratch_bytes() const;

  // Calls task(k, bench) with each of 0 to count - 1, in any order and on any thread. Tasks may not start tasks.
  // `cost` is roughly the multiply-adds in all of them: little work is not worth waking a thread.
  template <class Task>
  void each(int64_t count, double cost, const Task& task) {
    spread(count, cost, &task,
           [](const void* own, int64_t k, Bench& bench) { (*static_cast<const Task*>(own))(k, bench); });
  }
  // Calls task(first, end, bench) with runs of items, each of which is `size` elements to pass over.
  template <class Task>
  void runs(int64_t count, int64_t size, const Task& task) {
    const int64_t length = blocks_of(1 << 13, size > 0 ? size : 1);
    each(blocks_of(count, length), 8.0 * static_cast<double>(count * size), [&](int64_t k, Bench& bench) {
      task(k * length, count < (k + 1) * length ? count : (k + 1) * length, bench);
    });
  }

  Scratch shared, index;  // For what the tasks of one step have in common.

 private:
  void spread(int64_t count, double cost, const void* task, void (*call)(const void*, int64_t, Bench&));

  std::vector<Bench> benches_;
  std::unique_ptr<ThreadPool> pool_;  // If null, the caller does all the work.
};

}  // namespace ptec
