// What XNNPACK makes of a layer's weights at load, and how the runtime's weight cache tells the results apart.
#pragma once

#include "formats/pte/xnn.h"

namespace ptec::xnnpack {

bool has_filter(xnn::Kind kind);
// Whether the runtime copies this input of the node, if it is a constant. It frees every constant once it has loaded.
bool is_packed(const xnn::Node& node, size_t position);
// A hash of all that goes into the node's packed weights, besides the data that the cache sees.
uint64_t packing_hash(const xnn::Graph& graph, const xnn::Node& node);
// The name under which the cache keeps them, for all the programs in an app.
std::string cache_name(const xnn::Graph& graph, const xnn::Node& node);

}  // namespace ptec::xnnpack
