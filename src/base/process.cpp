#include "base/process.h"

#include <utility>

#include "base/os/os.h"
#include "base/stopwatch.h"

namespace ptec {
namespace {

thread_local struct {
  void (*check)() = nullptr;
  Stopwatch since;
} host;

}  // namespace

uint64_t peak_resident_bytes() { return os::peak_resident_bytes(); }

bool stdout_is_terminal() { return os::is_terminal(os::Stream::output); }
bool stderr_is_terminal() { return os::is_terminal(os::Stream::errors); }

Interruptible::Interruptible(void (*check)()) : outer_(std::exchange(host.check, check)) {}
Interruptible::~Interruptible() { host.check = outer_; }

void allow_interrupt(bool now) {
  // A check may have to wait for the host's lock.
  constexpr double interval = 0.05;
  if (!host.check || (!now && host.since.seconds() < interval)) return;
  host.check();
  host.since = {};
}

}  // namespace ptec
