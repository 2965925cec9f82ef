#include "base/threads.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace ptec {

int available_cpus() {
#ifdef __linux__
  if (cpu_set_t cpus; sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
#endif
  return std::max<int>(1, std::thread::hardware_concurrency());
}

void parallel_for(size_t count, int max_threads, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  size_t failed_index = count;
  const auto work = [&] {
    for (size_t index; (index = next++) < count;) {
      try {
        task(index);
      } catch (...) {
        next = count;
        const std::lock_guard lock(mutex);
        if (index > failed_index) continue;
        failed_index = index;
        failure = std::current_exception();
      }
    }
  };
  const size_t wanted = std::min<size_t>(count, std::clamp(max_threads, 1, available_cpus()));
  std::vector<std::thread> threads;
  threads.reserve(wanted);
  try {
    while (threads.size() + 1 < wanted) threads.emplace_back(work);
  } catch (const std::system_error&) {
    // The system has no more threads to give, so those that we have do the work.
  }
  work();
  for (std::thread& thread : threads) thread.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ptec
