#pragma once

#include <map>

#include "ir/graph.h"

namespace ptec::inline quant {

// The layers that no scheme is to quantize, by the id of their node, with the reason. A rounding error is in proportion
// to the largest values, and in a spectrum or ahead of a logarithm the smallest matter as much.
std::map<int, std::string> exact_layers(const Graph& graph);

}  // namespace ptec::inline quant
