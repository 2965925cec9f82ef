// Our tensors and nodes in the library's form. Each object owns what its struct points to, and so never moves.
#pragma once

#include <deque>

#include "backends/qnn/abi.h"
#include "formats/pte/qnn.h"

namespace ptec::qnn {

// Starts the names that we make up, and none of the caller's.
inline constexpr std::string_view own_prefix = "_q_";

inline int64_t data_size(const Tensor& tensor) { return checked_mul(product(tensor.sizes), byte_size(tensor.type)); }

class AbiTensor {
 public:
  explicit AbiTensor(Tensor tensor);
  AbiTensor(const AbiTensor&) = delete;
  AbiTensor& operator=(const AbiTensor&) = delete;

  // The caller keeps the data alive.
  void point_at(ByteSpan data);

  const Tensor source;
  abi::Tensor raw;

 private:
  void encode();

  std::vector<uint32_t> sizes_;
  std::vector<abi::ScaleOffset> channels_;
  abi::Blocks blocks_{};
};

class AbiNode {
 public:
  // The node's places are in `tensors`. Its lists become constants, for which it calls `create`.
  AbiNode(std::string name, Node node, const std::deque<AbiTensor>& tensors,
          const std::function<void(abi::Tensor&)>& create);
  AbiNode(const AbiNode&) = delete;
  AbiNode& operator=(const AbiNode&) = delete;

  abi::Op raw;

 private:
  std::string name_;
  Node node_;
  std::vector<abi::Tensor> inputs_, outputs_;
  std::vector<abi::Parameter> parameters_;
  std::deque<AbiTensor> lists_;
  std::deque<std::vector<uint32_t>> values_;
};

}  // namespace ptec::qnn
