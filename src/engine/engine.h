#pragma once

#include "engine/executor.h"
#include "ir/method.h"

namespace ptec::inline engine {

// One instance of a model, whose state carries over from call to call.
class Engine {
 public:
  // 0 threads means every CPU.
  explicit Engine(Method method, int threads = 0);
  // Shares the other's packed weights, and starts from the initial state.
  Engine(const Engine& other, int threads);
  const Executor& executor() const { return executor_; }
  const Method& method() const { return method_; }
  // For another engine of the same model to carry on from.
  std::map<std::string, Tensor>& state() { return session_.state; }
  // Takes and gives the graph's inputs and outputs. Refuses inputs that do not fit, naming the input and axis.
  Tensors run(const Tensors& inputs, std::vector<StepTime>* profile = nullptr);

 private:
  Method method_;
  Executor executor_;
  Session session_;
};

}  // namespace ptec::inline engine
