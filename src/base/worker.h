// A child process for code that may crash, print or leak.
#pragma once

#include <string>
#include <vector>

#include "base/channel.h"
#include "base/worker_role.h"

namespace ptec {

// The child prints nowhere, gets no Ctrl-C, and has its end of the channel as its standard input. One that cannot be
// found or run is like one that ended at once.
class WorkerProcess {
 public:
  enum class Errors : uint8_t { dropped, kept };

  // The command, in that role. It dumps no core, holds none of our files, and does not outlive us.
  explicit WorkerProcess(const WorkerRole& role);
  // Any program. A name without a folder is looked for in PATH.
  explicit WorkerProcess(const std::vector<std::string>& command, Errors errors = Errors::dropped);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  Channel& channel() { return channel_; }
  // What the child has written to its standard error since the last call, if that is kept. It outlasts a crash.
  std::string take_errors();
  // Starts to end the child, which takes a while if it is large.
  void kill() const;
  // Ends the child if it lives, and says how it ended, such as "signal 11, Segmentation fault" or "exit status 1".
  std::string stop();
  // After stop(), for a child that had hung up: whether it was killed or ran out of memory, which is not its work's
  // fault.
  bool was_cut_off() const { return cut_off_; }
  // Likewise, whether it went over its budget, which is.
  bool was_over_budget() const { return over_budget_; }

 private:
  Channel channel_;
  std::optional<intptr_t> process_;
  os::Handle errors_;
  size_t errors_taken_ = 0;
  std::string ending_;
  bool cut_off_ = false, over_budget_ = false;
};

}  // namespace ptec
