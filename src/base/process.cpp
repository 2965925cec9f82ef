#include "base/process.h"

#include <unistd.h>

#include <csignal>
#include <fstream>
#include <utility>

#include "base/stopwatch.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace ptec {
namespace {

thread_local struct {
  void (*check)() = nullptr;
  pid_t process = 0;  // A forked worker inherits this, but none of the host's other threads.
  Stopwatch since;
} host;

}  // namespace

void prepare_process() {
  // Past a limit on file size, a write then fails with a message instead of killing us.
  std::signal(SIGXFSZ, SIG_IGN);
#ifdef __GLIBC__
  // Weights pass through buffers of a few megabytes. Reusing them saves a page fault for every 4 kB.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  mallopt(M_ARENA_MAX, 1);
#endif
}

// getrusage() would count the process that started us, if that was larger.
uint64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  uint64_t kilobytes = 0;
  for (std::string word; status >> word && !(word == "VmHWM:" && status >> kilobytes);) continue;
  return kilobytes << 10;
}

bool stdout_is_terminal() { return isatty(STDOUT_FILENO) == 1; }
bool stderr_is_terminal() { return isatty(STDERR_FILENO) == 1; }

Interruptible::Interruptible(void (*check)()) : outer_(std::exchange(host.check, check)) { host.process = getpid(); }
Interruptible::~Interruptible() { host.check = outer_; }

void allow_interrupt(bool now) {
  // A check may have to wait for the host's lock.
  constexpr double interval = 0.05;
  if (!host.check || (!now && host.since.seconds() < interval) || getpid() != host.process) return;
  host.check();
  host.since = {};
}

}  // namespace ptec
