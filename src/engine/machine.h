#pragma once

#include <functional>

#include "ir/tensor.h"
#include "kernels/kernels.h"

struct pthreadpool;

namespace ptec {

constexpr int64_t blocks_of(int64_t count, int64_t size) { return (count + size - 1) / size; }

// The kernels and the threads that an executor runs on.
class Machine {
 public:
  // 0 threads means every CPU, which is also the most that it uses.
  explicit Machine(int threads);

  // Calls `task` with each of 0 to count - 1, in any order and on any thread. Tasks may not start tasks.
  void each(int64_t count, const std::function<void(int64_t)>& task) const;
  // The same with runs of them, long enough to be worth a thread if each item is `cost` elements of work.
  void runs(int64_t count, int64_t cost, const std::function<void(int64_t first, int64_t end)>& task) const;

  // Takes f32 `x` as [any, rows, columns], swaps the last two, and gives the result these sizes.
  Tensor transposed(const Tensor& x, int64_t rows, int64_t columns, Ints sizes) const;
  // Matrices [..., k, n], or [..., n, k] if `transposed`, as [..., panels, k, panel width].
  Tensor packed(const Tensor& b, bool transposed) const;

  const kernels::Set& kernels;

 private:
  std::unique_ptr<pthreadpool, void (*)(pthreadpool*)> pool_;  // If null, the caller does all the work.
};

}  // namespace ptec
