// A tree of elementwise ops, run on a few hundred elements at a time, so that what lies between them stays in the
// cache.
#pragma once

#include <optional>

#include "engine/step.h"

namespace ptec::inline engine {

class FusedElementwise {
 public:
  static constexpr int max_inputs = 6, max_steps = 12;
  struct Source {
    const std::byte* first;
    int64_t step;  // 1, or 0 to repeat one element.
  };

  static bool takes(const Node& node);
  // With no ops: its one input is its result.
  explicit FusedElementwise(Value x) : inputs{x}, result_(x.dtype()) {}
  // The node, and those before it that nothing else needs.
  explicit FusedElementwise(const Node& last);

  // Takes out the op that reads input `k`, if it adds another input, and gives that one's place. Otherwise -1.
  int take_addend(int k);
  // Likewise for a clamp, whose limits go into `epilogue`.
  void take_clamp(int k, kernels::Epilogue& epilogue);
  // All of it, as an int8 layer's kernel can do it on input `k`, without pointers. `addend` becomes the place
  // of the i8 input that it adds, if any.
  std::optional<kernels::Requantization> as_requantization(int k, int& addend) const;
  bool is_empty() const { return steps_.empty() && result_ == DType::f32; }
  // `result` may be a source of its own dtype.
  void run(const kernels::Set& set, const Source* sources, int64_t count, std::byte* result) const;

  Values inputs;

 private:
  // Operands below max_inputs are inputs, and the others the results of steps, in order.
  struct Step {
    enum Kind : uint8_t { unary_op, binary_op, clamp, qdq, dequantize, from_half } kind;
    int a, b = 0;
    kernels::UnaryKernel kernels::Set::* unary = nullptr;
    kernels::BinaryKernel kernels::Set::* binary = nullptr;
    kernels::Quantization limits = {};
    float zero_point = 0, scale = 1;
  };
  int operand(Value x, const Node& last, int waiting);
  int add(const Node& node, const Node& last, int waiting);
  int input(Value x);
  void absorb_limits(int& operand, kernels::Quantization& quantization);
  int push(Step step);
  void remove(std::vector<Step>::iterator step, int replacement);

  std::vector<Step> steps_;
  std::vector<DType> dtypes_{DType::f32};  // Of the inputs.
  int last_ = 0;
  int pending_inputs_ = 0;  // While it is built: the second operands that are yet to come.
  DType result_;
  Step store_{};  // How an i8 result is quantized.
};

// What follows a layer, done on each block of its result while that is in the cache.
class Epilogue {
 public:
  // Input `layer` of `fused` is the layer's result. The others have its shape, or one element.
  Epilogue(FusedElementwise fused, int layer, Value result, Planner& planner);
  // Whether the layer's floats go where the result does. If not, they go to scratch memory.
  bool in_place() const { return dtype_ == DType::f32; }
  float* place(const Call& call, int64_t at) const { return call.at(result_) + at; }
  // The part that the kernels do as they store. `at` is the block's place in the result.
  kernels::Epilogue in_kernel(const Call& call, int64_t at) const;
  // All of it, for int8 kernels, if they can requantize the result themselves. Otherwise its `y` is null.
  kernels::Requantization requantization(const Call& call, int64_t at) const;
  // The rest, for a block of floats that is `stride` wide, in a result that is `width` wide.
  void complete(const Call& call, const float* block, int64_t stride, int64_t rows, int64_t columns, int64_t at,
                int64_t width) const;

 private:
  FusedElementwise fused_;
  int layer_, result_, addend_ = -1;
  DType dtype_;
  kernels::Epilogue limits_;
  std::optional<kernels::Requantization> requantization_;
  int int8_addend_ = -1;  // Among the inputs.
  struct Input {
    int slot, bytes;  // To the next element.
  };
  std::vector<Input> inputs_;
};

// Whether the node is a convolution or linear layer that fast_layer() takes, and its step with this epilogue.
bool is_fast_layer(const Node& node);
FastStep layer_step(const Node& node, FusedElementwise fused, int place, Value result, Planner& planner);

}  // namespace ptec::inline engine
