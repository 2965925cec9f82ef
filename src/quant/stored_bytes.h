// Estimates of the room that a program will take.
#pragma once

#include "quant/rules.h"

namespace ptec::inline quant {

// Of a layer's weights and their scales.
double stored_bytes(const Node& layer, const Precision& precision, const EncodingRules& rules);
// Of the whole program for a quantized graph.
double stored_bytes(const Graph& quantized, const EncodingRules& rules);

}  // namespace ptec::inline quant
