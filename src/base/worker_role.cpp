#include "base/worker_role.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>

#include "base/installation.h"

namespace ptec {
namespace {

constexpr const char* worker_flag = "--worker";
constexpr int watch_period_ms = 100;
// A worker that waits, and so uses no CPU, may take this many times its budget.
constexpr double stall_allowance = 20;
// With less than this left, a failure may be for want of memory.
constexpr size_t least_spare_bytes = 128 << 20;

bool program_takes_roles = false;

std::map<std::string_view, void (*)(Channel&)>& roles() {
  static std::map<std::string_view, void (*)(Channel&)> all;
  return all;
}

struct Usage {
  static Usage so_far() { return {os::cpu_seconds(), os::peak_resident_bytes()}; }
  double cpu_seconds;
  uint64_t peak_bytes;
};

// Periods are counted rather than timed, so that time for which it is suspended does not count.
class Watchdog {
 public:
  void set(const Budget& budget) {
    const std::scoped_lock lock(mutex_);
    budget_ = budget;
    start_ = Usage::so_far();
    periods_ = 0;
  }
  void after_period() {
    const std::scoped_lock lock(mutex_);
    if (budget_.cpu_seconds == 0 && budget_.bytes == 0) return;
    const Usage now = Usage::so_far();
    const double waited = static_cast<double>(++periods_) * watch_period_ms / 1000;
    if (budget_.cpu_seconds > 0 &&
        std::max(now.cpu_seconds - start_.cpu_seconds, waited / stall_allowance) > budget_.cpu_seconds)
      os::exit_now(over_time_budget);
    if (budget_.bytes > 0 && now.peak_bytes - start_.peak_bytes > budget_.bytes) os::exit_now(over_memory_budget);
  }

 private:
  std::mutex mutex_;
  Budget budget_;
  Usage start_{};
  int64_t periods_ = 0;
} watchdog;

// Safe in a handler of faults.
void end_if_out_of_memory() {
  std::byte* spare = os::allocate_pages(least_spare_bytes);
  if (!spare) os::exit_now(worker_starved);
  os::free_pages(spare, least_spare_bytes);
}

[[noreturn]] void watch(const Channel& channel) {
  while (!os::parent_leaves_within(channel.connection(), watch_period_ms)) watchdog.after_period();
  os::exit_now(0);
}

[[noreturn]] void play(void (*serve)(Channel&)) {
  std::set_new_handler([] { os::exit_now(worker_starved); });
  // Never destroyed: the parent must not see it close before our exit status is settled.
  Channel channel(os::adopt_connection());
  os::before_fatal_end([](os::Fatal) { end_if_out_of_memory(); });
  try {
    std::thread(watch, std::cref(channel)).detach();
  } catch (...) {
    os::exit_now(worker_starved);
  }
  try {
    serve(channel);
  } catch (const std::bad_alloc&) {
    os::exit_now(worker_starved);
  } catch (...) {
    os::exit_now(1);
  }
  os::exit_now(0);
}

}  // namespace

WorkerRole::WorkerRole(const char* name, void (*serve)(Channel&)) : name_(name) { roles()[name] = serve; }

std::vector<std::string> WorkerRole::command() const {
  const std::string program = program_takes_roles ? os::executable_path() : sibling_command();
  if (program.empty())
    throw Error("the {} backend works in a process of the ptec command, which is not where it was installed", name_)
        .help("install ptec again, or put the command beside its library");
  return {program, worker_flag, name_};
}

void take_worker_role(const std::vector<std::string>& arguments) {
  program_takes_roles = true;
  if (arguments.size() == 2 && arguments[0] == worker_flag && roles().contains(arguments[1]))
    play(roles().at(arguments[1]));
}

void set_budget(const Budget& budget) { watchdog.set(budget); }

void end_if_starved() {
  end_if_out_of_memory();
  try {
    std::thread([] {}).join();
  } catch (const std::system_error&) {
    os::exit_now(worker_starved);
  }
}

}  // namespace ptec
