#include "base/os/linux/cpus.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "base/os/os.h"

namespace ptec::os {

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
  static const int quota = [] {
    std::ifstream groups("/proc/self/cgroup");
    std::string line;
    while (std::getline(groups, line) && !line.starts_with("0::")) line.clear();
    return cpu_quota("/sys/fs/cgroup", line.starts_with("0::") ? line.substr(3) : "");
  }();
  if (cpu_set_t cpus; sched_getaffinity(0, sizeof cpus, &cpus) == 0) return std::min(CPU_COUNT(&cpus), quota);
  return std::max<int>(1, std::thread::hardware_concurrency());
}

}  // namespace ptec::os
