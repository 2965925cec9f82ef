#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace ptec {

// Threads that help with short jobs, many thousands a second. A job never waits for a helper that has not joined it.
// pthreadpool's do, which on a busy machine costs a time slice for each job, and made two threads slower than one.
class ThreadPool {
 public:
  // There may be fewer helpers, if the system has no more threads to give.
  explicit ThreadPool(int helpers);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int helpers() const { return static_cast<int>(threads_.size()); }
  // Calls work(context, 0), and work(context, k) on each helper k that comes before that returns. It must not throw.
  void run(void (*work)(void* context, int thread), void* context);

 private:
  void serve(int thread);

  std::vector<std::thread> threads_;
  void (*work_)(void*, int) = nullptr;
  void* context_ = nullptr;
  std::atomic<bool> ending_ = false;
  alignas(64) std::atomic<uint32_t> job_ = 0;      // Counts them.
  alignas(64) std::atomic<uint32_t> members_ = 0;  // Twice the helpers in the job, plus 1 while more may join.
};

}  // namespace ptec
