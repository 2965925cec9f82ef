// A child process for code that may crash, print or leak.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace ptec {

// Zeroed memory that can be handed to another process without a copy.
struct SharedMemory {
  static SharedMemory make(size_t size);
  std::shared_ptr<std::byte> owner;
  std::span<std::byte> bytes;
  int descriptor = -1;  // Open for as long as the owner lives.
};

// One end of a connection that carries whole messages.
class Channel {
 public:
  // Thrown when the other end is gone.
  struct Closed : std::exception {};

  explicit Channel(int descriptor) : descriptor_(descriptor) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  void send(ByteSpan message);
  Bytes receive();
  void send_shared(const SharedMemory& memory);
  SharedMemory receive_shared();

 private:
  void write(ByteSpan bytes);
  void read(std::span<std::byte> bytes);
  void wait_or_throw(int64_t result, short event) const;

  int descriptor_;
  std::shared_ptr<std::byte> kept_;
  uint64_t kept_size_ = 0;
};

// A fork without an exec, since a library has no program of its own to run. The child prints nowhere, dumps no core,
// holds none of our files, runs none of our signal or exit handlers, and does not outlive us.
class WorkerProcess {
 public:
  // The child runs `serve` and ends. Of our threads it has only the caller's.
  explicit WorkerProcess(const std::function<void(Channel&)>& serve);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  Channel& channel() { return *channel_; }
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
  std::unique_ptr<Channel> channel_;
  int id_ = -1;
  std::string ending_ = "cause unknown";
  bool cut_off_ = false, over_budget_ = false;
};

// What a worker may use from now on. Zeros are no limit.
struct Budget {
  double cpu_seconds = 0;
  uint64_t bytes = 0;
};
// For a worker's `serve`: the worker ends if it goes over the budget, or stalls for many times as long.
void set_budget(const Budget& budget);
// For a worker's `serve`, after foreign code has failed: ends the worker as cut off, if a lack of memory or threads may
// be why. A crash is looked into in the same way.
void end_if_starved();

// For a worker's `serve`: runs a program in its place, which finds the channel as descriptor 3. A name without a slash
// is looked for in PATH.
[[noreturn]] void become(std::vector<std::string> command);

}  // namespace ptec
