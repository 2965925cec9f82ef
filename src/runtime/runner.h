#pragma once

#include <list>

#include "engine/engine.h"
#include "runtime/options.h"
#include "runtime/stock_runtime.h"
#include "runtime/stored_program.h"

namespace ptec::inline runtime {

// Refuses to put anything but a program on the stock runtime.
void require_engine(const std::string& path, const LoadOptions& options);
// Refuses the options that only an export can follow.
StoredProgram open_settled(const std::string& path, const LoadOptions& options);

// One instance of an export or of a program. A program whose sizes vary gets an engine for each size that it meets,
// unless its options put it on the stock runtime.
class Runner {
 public:
  // Errors name the file.
  Runner(const std::string& path, const LoadOptions& options, int threads);
  Runner(const Method& method, int threads);
  Runner(const StoredProgram& program, int threads);
  // Shares the other's packed weights, and starts from the initial state.
  Runner(const Runner& other, int threads);

  // Of a program, at its largest sizes. Of one that only the stock runtime can run, just its declaration.
  const Method& method() const { return method_; }
  RanOn ran_on() const { return stock_ ? stock_->ran_on() : ran_on_; }
  // For a method that hands its work to other runners.
  void set_ran_on(RanOn ran_on) { ran_on_ = std::move(ran_on); }
  // Null on ptec's engine.
  StockRuntime* stock() const { return stock_.get(); }
  // The engine for these inputs, which now holds the state. This and executor() are not for the stock runtime.
  Engine& prepare(const Tensors& inputs);
  // That of the last call.
  const Executor& executor() const { return engines_.front().executor(); }
  Tensors run(const Tensors& inputs, std::vector<StepTime>* profile = nullptr) {
    return stock_ ? stock_->run(method_, inputs) : prepare(inputs).run(inputs, profile);
  }
  void clear_state();

 private:
  void start(const StoredProgram& program);

  Method method_;
  int threads_;
  std::optional<StoredProgram> varying_;
  std::list<Engine> engines_;  // The last to be used is first.
  std::unique_ptr<StockRuntime> stock_;
  RanOn ran_on_;
};

}  // namespace ptec::inline runtime
