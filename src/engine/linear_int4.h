// 4-bit weights, and the linear layers that multiply them by dynamically quantized rows in integers.
#pragma once

#include "engine/convolution.h"

namespace ptec::inline engine {

// Whether it is a constant matrix of symmetric 4-bit integers, in groups that the kernels take. An embedding table that
// is tied to such a layer is looked up in the same packed weights.
bool is_int4_weight(Value weight, const kernels::Set& set);

// Null unless the node is a linear layer with such weights, after a RoundDynamic.
FastStep linear_int4(const Node& node, const Convolution& c, const Epilogue& epilogue, Planner& planner);
// Null unless the node is a RoundDynamic that only such layers read. Its memory then holds quantized rows, not floats.
FastStep quantize_for_int4(const Node& node, Planner& planner);

}  // namespace ptec::inline engine
