// The text form of a graph:
//   symbol n in [1, 8]
//   graph(%0: f32[n,3]):
//     %1 = permute(%0, order=[1,0]) : f32[3,n]
//     return %1
// In text to be parsed, values may have any names, and result types and default attributes may be left out.
// A large constant is printed as a hash, which is parsed as the seed of random values.
#pragma once

#include <string>

#include "ir/graph.h"

namespace ptec {

// Its name and attributes, without bodies. Ops with the same text are the same, unless they hold a constant or a body.
std::string to_string(const Op& op);
// With `origins`, each node has a comment that says where it came from.
std::string print(const Graph& graph, bool origins = false);
Body parse_graph(std::string_view text);

}  // namespace ptec
