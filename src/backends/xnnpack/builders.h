// What the build_*.cpp files share.
#pragma once

#include "backends/xnnpack/plan.h"

namespace ptec::xnnpack {

using xnn::Kind;
constexpr int64_t highest_rank = 6;
// The longest constant of ones that is worth storing, to sum or broadcast with.
constexpr int64_t longest_weighted_row = 1 << 14;

// Adds one XNNPACK node with the node's own inputs and output.
xnn::Node& direct(Plan& p, const Node& n, Kind kind);
// Adds a reshape between two of the plan's tensors, and returns the second.
int reshaped(Plan& p, int input, int output);
Constant filled(DType dtype, const Ints& sizes, double value);

// Each gives false for an op of another family.
bool plan_math(Plan& plan, const Node& node);
bool plan_movement(Plan& plan, const Node& node);
bool plan_layers(Plan& plan, const Node& node);
bool plan_quantized(Plan& plan, const Node& node);
inline bool plan_float(Plan& plan, const Node& node) {
  return plan_math(plan, node) || plan_movement(plan, node) || plan_layers(plan, node);
}
// Lets a float linear layer's weight stay in 8 or 4 bits, if it is quantized in a way that XNNPACK can use.
void keep_weights_quantized(Plan& plan);

}  // namespace ptec::xnnpack
