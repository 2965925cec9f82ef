#pragma once

#include "formats/pte/qnn.h"
#include "ir/graph.h"

namespace ptec::qnn {

constexpr int64_t highest_rank = 5;
// Above this, many ops are refused or slow, so axes are merged where they can be.
constexpr int64_t natural_rank = 4;

// The QNN nodes that do one node of ours. They name tensors by their place in `tensors`.
class Plan {
 public:
  explicit Plan(const ptec::Node& node) : source_(&node) {}

  const ptec::Node& source() const { return *source_; }
  Value operand(size_t k = 0) const { return source_->input(k); }
  Ints sizes(size_t k = 0) const { return fixed(operand(k).shape()); }
  Ints result_sizes() const { return fixed(source_->output().shape()); }

  // Operand `k`, or a tensor to write result `k` to, seen with these sizes. Each refuses a type that QNN lacks.
  int in(size_t k, const Ints& sizes);
  int in(size_t k = 0) { return in(k, sizes(k)); }
  int out(const Ints& sizes, size_t k = 0);
  int out() { return out(result_sizes()); }
  // A tensor for a step between, of another's type.
  int like(int tensor, const Ints& sizes);
  int view(int tensor, const Ints& sizes);
  // A constant of one element, which has the type and encoding of `tensor`.
  int number(int tensor, double value);
  int add(Tensor tensor, Value value = {});
  // Returns the node's output.
  int add(std::string type, std::vector<int> inputs, int output, std::vector<Parameter> parameters = {});
  // Adds the reshapes that out() has promised.
  void finish();

  std::vector<Tensor> tensors;
  Values values;  // For each tensor, the value of ours that it is, if any.
  std::vector<qnn::Node> nodes;

 private:
  const ptec::Node* source_;
  std::vector<qnn::Node> last_;
};

// How a value is declared: activations are unsigned, i64 is i32, a scalar is a vector and so is a rank above 5.
Tensor declare(const Type& type);
// Throws the reason if no QNN op does the node as it is. Qualcomm's validator has the last word.
Plan plan(const ptec::Node& node);

}  // namespace ptec::qnn
