#include "engine/machine.h"

#include <pthreadpool.h>

#include <algorithm>
#include <atomic>

#include "base/threads.h"

namespace ptec {

Machine::Machine(int threads) : kernels(kernels::chosen()), pool_(nullptr, pthreadpool_destroy) {
  threads = threads > 0 ? std::min(threads, available_cpus()) : available_cpus();
  if (threads > 1) pool_.reset(pthreadpool_create(threads));
}

void Machine::each(int64_t count, const std::function<void(int64_t)>& task) const {
  struct Job {
    const std::function<void(int64_t)>& task;
    std::atomic<bool> failed = false;
    std::exception_ptr failure;
  } job{task};
  // An exception cannot pass through the pool, which is C.
  const auto work = [](void* context, size_t index) {
    Job& shared = *static_cast<Job*>(context);
    try {
      shared.task(static_cast<int64_t>(index));
    } catch (...) {
      if (!shared.failed.exchange(true)) shared.failure = std::current_exception();
    }
  };
  // Idle workers sleep, since the next op may be a slow one that does not use them.
  pthreadpool_parallelize_1d(pool_.get(), work, &job, count, PTHREADPOOL_FLAG_YIELD_WORKERS);
  if (job.failure) std::rethrow_exception(job.failure);
}

void Machine::runs(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& task) const {
  const int64_t length = blocks_of(1 << 16, cost);
  each(blocks_of(count, length), [&](int64_t k) { task(k * length, std::min(count, (k + 1) * length)); });
}

Tensor Machine::transposed(const Tensor& x, int64_t rows, int64_t columns, Ints sizes) const {
  if (rows == 1 || columns == 1) return x.reshaped(std::move(sizes));
  Tensor y(DType::f32, std::move(sizes));
  constexpr int64_t side = 64;
  const int64_t down = blocks_of(rows, side), across = blocks_of(columns, side);
  const int64_t cost = std::min(side, rows) * std::min(side, columns);
  runs(x.count() / (rows * columns) * down * across, cost, [&](int64_t first, int64_t end) {
    for (int64_t k = first; k < end; ++k) {
      const int64_t start = k / (down * across) * rows * columns, i = k % down * side, j = k / down % across * side;
      kernels.transpose(x.data<float>() + start + i * columns + j, columns, std::min(side, rows - i),
                        std::min(side, columns - j), y.data<float>() + start + j * rows + i, rows);
    }
  });
  return y;
}

Tensor Machine::packed(const Tensor& b, bool transposed) const {
  const int64_t k = b.size(transposed ? -1 : -2), n = b.size(transposed ? -2 : -1), stride = b.size(-1);
  const int64_t width = kernels.panel_width, panels = blocks_of(n, width);
  Ints sizes(b.sizes().begin(), b.sizes().end() - 2);
  sizes.insert(sizes.end(), {panels, k, width});
  Tensor y(DType::f32, sizes);
  runs(y.count() / (k * width), k * width, [&](int64_t first, int64_t end) {
    for (int64_t panel = first; panel < end; ++panel) {
      const int64_t j = panel % panels * width;
      kernels.pack(b.data<float>() + panel / panels * k * n + (transposed ? j * k : j), stride, transposed, k,
                   std::min(width, n - j), y.data<float>() + panel * k * width);
    }
  });
  return y;
}

}  // namespace ptec
