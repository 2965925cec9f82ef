#pragma once

#include "backends/backend.h"
#include "backends/xnnpack/packing.h"

namespace ptec::xnnpack {

constexpr int64_t most_concatenated = 5;
// On every CPU, a larger depthwise filter goes to the general kernel, which then computes a whole tile of outputs
// for each channel and keeps one.
constexpr int64_t most_depthwise_taps = 25;

// The XNNPACK nodes that do one node of ours. They name tensors by their place in `tensors`.
struct Plan {
  struct Tensor {
    Type type;
    Value value;  // Null for a temporary, or for data that the plan made.
    std::optional<Constant> data;
    bool packed = false;  // XNNPACK copies it at load. Other data is an argument of every call.
    xnn::Value format;    // Its datatype and quantization. With qdint8, it is `value` after dynamic rounding.
    std::optional<Constant> scales;
  };

  // Each refuses a type that XNNPACK has no tensor for.
  int use(Value x) { return add({x.type(), x, x.constant() ? std::optional(*x.constant()) : std::nullopt}); }
  int weight(Value x) { return x.constant() ? constant(*x.constant(), true) : use(x); }
  int constant(const Constant& data, bool packed = false) { return add({data.type(), {}, data, packed}); }
  int temporary(const Type& type) { return add({type}); }
  // Returns the node's output.
  int add(const xnn::Node& node) { return nodes.emplace_back(node).output; }
  int add(Tensor tensor);
  Runtime oldest_runtime() const;

  std::vector<Tensor> tensors;
  std::vector<xnn::Node> nodes;
};

// Whether the node has limits for its result.
bool can_clamp(xnn::Kind kind);

// Throws the reason if XNNPACK cannot do the node as it is.
Plan plan(const Node& node);

}  // namespace ptec::xnnpack
