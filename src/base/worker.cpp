#include "base/worker.h"

#include <system_error>

namespace ptec {

WorkerProcess::WorkerProcess(const WorkerRole& role) : WorkerProcess(role.command()) {}

WorkerProcess::WorkerProcess(const std::vector<std::string>& command, Errors errors) {
  try {
    if (errors == Errors::kept) errors_ = os::create_scratch_file();
    os::Child child = os::spawn(command, errors_);
    process_ = child.process;
    channel_ = Channel(std::move(child.connection));
  } catch (const std::system_error& error) {
    using enum std::errc;
    const std::error_condition cause = error.code().default_error_condition();
    if (cause == not_enough_memory || cause == resource_unavailable_try_again || cause == too_many_files_open)
      throw Error("cannot start a worker process: {}", cause.message());
    ending_ = fmt::format("a failure to start {}: {}", command[0], cause.message());
  }
}

WorkerProcess::~WorkerProcess() {
  try {
    stop();
  } catch (const std::bad_alloc&) {
    // The child has ended. Only the words for how are missing.
  }
}

std::string WorkerProcess::take_errors() {
  const size_t size = errors_ ? os::status_of(errors_).size : 0;
  if (size <= errors_taken_) return "";
  const std::shared_ptr<const std::byte> all = os::map(errors_, size);
  const auto* text = reinterpret_cast<const char*>(all.get());
  return {text + std::exchange(errors_taken_, size), text + size};
}

void WorkerProcess::kill() const {
  if (process_) os::kill(*process_);
}

std::string WorkerProcess::stop() {
  if (!process_) return ending_;
  kill();
  const os::Ending ending = os::wait_for(*std::exchange(process_, std::nullopt));
  if (!ending.status) {
    cut_off_ = ending.killed;
    ending_ = ending.cause;
  } else if (ending.status == over_time_budget || ending.status == over_memory_budget) {
    over_budget_ = true;
    ending_ = fmt::format("it went over its budget of {}", ending.status == over_time_budget ? "time" : "memory");
  } else {
    cut_off_ = ending.status == worker_starved;
    ending_ = cut_off_ ? "a lack of memory or threads" : fmt::format("exit status {}", *ending.status);
  }
  return ending_;
}

}  // namespace ptec
