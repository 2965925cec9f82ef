// 4-bit weights, and the linear layers that multiply them by dynamically rounded rows in integers.
#pragma once

#include "engine/image.h"

namespace ptec {

// A matrix in the panels that nibble_gemm() takes. A table that is tied to a layer is looked up in the same ones.
struct Nibbles {
  // Whether it is a constant of symmetric 4-bit integers, with scales for whole groups.
  static bool fits(Value weight);
  static std::shared_ptr<const Nibbles> of(Value weight, Planner& planner);
  // The k real weights of one output.
  void read(int64_t output, float* y) const;

  int64_t k, width, panel_bytes;
  kernels::Format scales;  // bf16 if that loses nothing.
  std::shared_ptr<std::byte> memory;
};

// Null unless the node is a linear layer with such weights, after a RoundDynamic.
FastStep multiply_nibbles(const Node& node, const Convolution& c, const Epilogue& after, Planner& planner);
// Null unless the node is a RoundDynamic that only such layers read. Its memory then holds levels rather than floats.
FastStep round_for_nibbles(const Node& node, Planner& planner);

}  // namespace ptec
