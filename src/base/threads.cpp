#include "base/threads.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <fstream>
#include <mutex>
#include <thread>
#include <vector>

#include "base/process.h"

namespace ptec {

int cpu_quota(const std::string& root, const std::string& group) {
  int64_t least = INT32_MAX;
  const auto limit = [&](std::istream&& quotas, std::istream* periods) {
    if (int64_t quota = 0, period = 0;
        quotas >> quota && (periods ? *periods : quotas) >> period && quota > 0 && period > 0)
      least = std::min(least, (quota + period - 1) / period);
  };
  for (std::string path = group;; path.resize(path.rfind('/'))) {
    limit(std::ifstream(root + path + "/cpu.max"), nullptr);
    if (path.find('/') == std::string::npos) break;
  }
  std::ifstream periods(root + "/cpu/cpu.cfs_period_us");
  limit(std::ifstream(root + "/cpu/cpu.cfs_quota_us"), &periods);
  return static_cast<int>(least);
}

int available_cpus() {
#ifdef __linux__
  static const int quota = [] {
    std::ifstream groups("/proc/self/cgroup");
    std::string line;
    while (std::getline(groups, line) && !line.starts_with("0::")) line.clear();
    return cpu_quota("/sys/fs/cgroup", line.starts_with("0::") ? line.substr(3) : "");
  }();
  if (cpu_set_t cpus; sched_getaffinity(0, sizeof cpus, &cpus) == 0) return std::min(CPU_COUNT(&cpus), quota);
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
