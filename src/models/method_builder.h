// What every method of a checkpoint has around its layers: the ports, an example call, and the writes of state.
#pragma once

#include "models/blocks/blocks.h"

namespace ptec::inline models {

class MethodBuilder {
 public:
  // `context` is how many tokens its KV cache holds, if it has one.
  explicit MethodBuilder(const checkpoint::Checkpoint& checkpoint, int64_t context = 0);

  Value add_input(Port port, const Shape& shape, const Tensor& example);
  // Refuses a tensor that went unused, if it is one that this method `is_to_use`.
  Method finish(Port port, Value result, const TensorFilter& is_to_use = {});
  DecoderContext& layers() { return layers_; }

 private:
  Method method_;
  DecoderContext layers_;
};

}  // namespace ptec::inline models
