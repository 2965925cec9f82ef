#pragma once

#include "base/worker.h"
#include "report/report.h"
#include "runtime/stored_program.h"

namespace ptec::inline runtime {

// Whether the options ask for the stock runtime. Refuses any other name than that and ptec's own.
bool wants_stock_runtime(const LoadOptions& options);

// One instance of a program's method on the ExecuTorch that a Python has installed. That aborts on some bad programs,
// so it has a process of its own, which runs python/ptec/_stock_runtime.py.
class StockRuntime {
 public:
  // Refuses if there is no such runtime. Whatever is the program's fault comes from load() or run().
  StockRuntime(const StoredProgram& program, int threads);

  // Unless that is done.
  void load();
  // The next call loads the method again.
  void clear_state() { loaded_ = false; }
  // Takes and gives the tensors of `method`, which is this program's, and loads it first if need be.
  Tensors run(const Method& method, const Tensors& inputs);

  const StoredProgram& program() const { return program_; }
  const RanOn& ran_on() const { return ran_on_; }
  int threads() const { return threads_; }
  // As the runtime's own process measured them: the last load, and all calls so far.
  double load_seconds() const { return load_seconds_; }
  double busy_seconds() const { return busy_seconds_; }
  // Beyond what Python and the runtime's libraries take.
  uint64_t peak_bytes();

 private:
  using Reply = std::vector<std::string>;
  // `failure` begins the message of any refusal. `read_rest` takes the messages that follow a good reply.
  Reply ask(const std::string& request, const Tensors& tensors, const std::string& failure,
            const std::function<void(const Reply&)>& read_rest = {});
  Error with_log(Error error);

  StoredProgram program_;
  int threads_;
  std::unique_ptr<WorkerProcess> python_;
  std::string ending_;  // How its process ended, if it has.
  RanOn ran_on_;
  bool loaded_ = false;
  double load_seconds_ = 0, busy_seconds_ = 0;
};

}  // namespace ptec::inline runtime
