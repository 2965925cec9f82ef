#include "base/thread_pool.h"

#include <exception>

#include "base/stopwatch.h"

namespace ptec {
namespace {

// Waits for a change. Sleeping costs tens of microseconds, so it first keeps looking, but lets others have the CPU.
void await(const std::atomic<uint32_t>& word, uint32_t old) {
  constexpr double patience = 1e-3;
  for (const Stopwatch watch; watch.seconds() < patience; std::this_thread::yield())
    for (int look = 0; look < 64; ++look) {
      if (word.load(std::memory_order_acquire) != old) return;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
  word.wait(old);
}

}  // namespace

ThreadPool::ThreadPool(int helpers) {
  threads_.reserve(helpers);
  try {
    for (int thread = 1; thread <= helpers; ++thread) threads_.emplace_back(&ThreadPool::serve, this, thread);
  } catch (const std::exception&) {
    return;
  }
}

ThreadPool::~ThreadPool() {
  ending_ = true;
  ++job_;
  job_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::run(void (*work)(void*, int), void* context) {
  work_ = work;
  context_ = context;
  members_ = 1;
  ++job_;
  job_.notify_all();
  work(context, 0);
  for (uint32_t left = --members_; left != 0; left = members_) await(members_, left);
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = 0;;) {
    await(job_, seen);
    seen = job_;
    if (ending_) return;
    uint32_t members = members_;
    while (members % 2 == 1 && !members_.compare_exchange_weak(members, members + 2)) continue;
    if (members % 2 == 0) continue;
    work_(context_, thread);
    if ((members_ -= 2) == 0) members_.notify_one();
  }
}

}  // namespace ptec
