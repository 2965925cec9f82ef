#include "base/threads.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/os/os.h"
#include "base/process.h"

namespace ptec {

int available_cpus() { return os::available_cpus(); }

void parallel_for(size_t count, int max_threads, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  size_t failed_index = count;
  const auto work = [&] {
    for (size_t index; (index = next++) < count;) {
      try {
        allow_interrupt();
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
  } catch (const std::exception&) {
    // The system has no more threads or memory to give, so those that we have do the work.
  }
  work();
  for (std::thread& thread : threads) thread.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ptec
