// What a backend tells the quantizer. The quantizer knows no backend.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace ptec {

// How one layer with weights is quantized.
struct Precision {
  enum Activations : uint8_t { real, dynamic, calibrated };
  Activations activations = real;
  int weight_bits = 32;
  int64_t group = 0;  // How many weights along a row share a scale. 0 is the whole row.
  auto operator<=>(const Precision&) const = default;
};
std::string to_string(const Precision& precision);

struct EncodingRules {
  enum Role : uint8_t {
    real_only,
    computes,  // Each of its operands and its result may have an encoding of its own.
    shares,    // They must all have the same one.
  };
  // For an op without weights, on calibrated int8 activations.
  Role (*role)(const Node&);
  // Why a convolution, linear layer or table lookup cannot have this precision.
  std::optional<std::string> (*refusal)(const Node&, const Precision&);
  // The dtype in which the scales of groups are stored.
  DType group_scales;
};

}  // namespace ptec
