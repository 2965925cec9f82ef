// The child's side of a WorkerProcess.
#pragma once

#include <string>
#include <vector>

#include "base/channel.h"

namespace ptec {

// A job that the command does when it is started as `ptec --worker NAME`. Define each as a global.
class WorkerRole {
 public:
  WorkerRole(const char* name, void (*serve)(Channel&));
  // What starts it: this program if that takes roles, or else the command that was installed with this library.
  std::vector<std::string> command() const;

 private:
  const char* name_;
};

// For the start of main(), with its arguments. If they name a role, this plays it and ends the process.
void take_worker_role(const std::vector<std::string>& arguments);

// A worker's exit statuses that mean nothing else.
constexpr int worker_starved = 112, over_time_budget = 113, over_memory_budget = 114;

// What a worker may use from now on. Zeros are no limit.
struct Budget {
  double cpu_seconds = 0;
  uint64_t bytes = 0;
};
// For a role: the worker ends if it goes over the budget, or stalls for many times as long.
void set_budget(const Budget& budget);
// For a role, after foreign code has failed: ends the worker as cut off, if a lack of memory or threads may be why. A
// crash is looked into in the same way.
void end_if_starved();

}  // namespace ptec
