// What a backend tells the quantizer. The quantizer knows no backend.
#pragma once

#include <functional>
#include <optional>

#include "ir/graph.h"

namespace ptec::inline quant {

// How one layer with weights is quantized.
struct Precision {
  enum Activations : uint8_t { real, dynamic, calibrated };
  Activations activations = real;
  int weight_bits = 32;
  int64_t group = 0;  // How many weights along a row share a scale. 0 is the whole row.
  int activation_bits = 8;
  // Then the weights' rounding is nearly all of the error, and worth the time that it takes to compensate.
  bool has_coarse_weights() const { return weight_bits == 4 || (weight_bits == 8 && activation_bits == 16); }
  auto operator<=>(const Precision&) const = default;
};
std::string to_string(const Precision& precision);

struct Range {
  float low = 0, high = 0;  // Zero is always inside.
  Range operator|(Range other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
};

// How the scales of groups of weights are stored: as bf16, or as 1 to 16 times a sixteenth of the row's largest.
enum class GroupScales : uint8_t { bf16, sixteenths };

// How an NPU works outside its quantized ops.
struct NpuArithmetic {
  // Whether it will do the node, as the node is.
  std::function<bool(const Node&)> takes;
  // The RMS error of the node's result, beyond that of rounding it: in proportion to each element, and outright.
  struct Error {
    double relative = 0, absolute = 0;
  };
  std::function<Error(const Node&)> error;
};

struct EncodingRules {
  enum Role : uint8_t {
    real_only,
    computes,  // Each of its operands and its result may have an encoding of its own.
    shares,    // They must all have the same one.
    selects,   // The same, but parts of the operands are dropped, so the result's range is all that counts.
  };
  // The levels that an operand must have. With 32 bits, it is a constant that the backend rounds itself.
  struct Levels {
    int bits;
    bool symmetric = false;
  };
  // For an op without weights, on calibrated activations.
  std::function<Role(const Node&)> role;
  // Why a convolution, linear layer or table lookup cannot have this precision.
  std::function<std::optional<std::string>(const Node&, const Precision&)> refusal;
  GroupScales group_scales;
  // Whether every op that can should run in integers, as on an NPU, and not only those between calibrated layers.
  bool throughout = false;
  std::function<Levels(const Node&, size_t input, int bits)> operand = [](const Node&, size_t, int bits) {
    return Levels{bits};
  };
  // The range that the op's result must have, whatever was seen. Its upper end is one step past the last level.
  std::function<std::optional<Range>(const Node&)> fixed_range = [](const Node&) { return std::nullopt; };
  // Set if floats are fp16 and integers have 32 bits.
  std::optional<NpuArithmetic> npu;
};

}  // namespace ptec::inline quant
