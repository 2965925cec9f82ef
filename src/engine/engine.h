#pragma once

#include "engine/executor.h"
#include "ir/method.h"

namespace ptec {

// One instance of a model, whose state carries over from call to call.
class Engine {
 public:
  // 0 threads means every CPU.
  explicit Engine(Method method, int threads = 0);
  const Method& method() const { return method_; }
  // Takes and gives the graph's inputs and outputs. Refuses inputs that do not fit, naming the input and axis.
  Tensors run(const Tensors& inputs);

 private:
  Method method_;
  Executor executor_;
  Session session_;
};

}  // namespace ptec
