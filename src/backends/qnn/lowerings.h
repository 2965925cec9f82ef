#pragma once

#include "formats/pte/qnn.h"
#include "ir/pass.h"
#include "quant/rules.h"

namespace ptec::qnn {

// The rewrites that depend on what surrounds a node.
bool prepare(ptec::Graph& graph);
// The forms into which ops are brought that QNN will not take as they are.
std::vector<Rule> lowerings();
// As measured on the emulator.
NpuArithmetic::Error arithmetic_error(const ptec::Node& node);
// What the quantizer may ask of this chip.
EncodingRules encoding_rules(const Soc& soc);

}  // namespace ptec::qnn
