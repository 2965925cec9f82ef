#pragma once

#include "formats/qnn.h"
#include "ir/graph.h"

namespace ptec::qnn {

// The QNN graph of a partition's body. With `count`, only that many of its nodes are in it, and its outputs are
// whatever the others would read.
qnn::Graph graph_of(const ptec::Graph& body, const std::string& name, size_t count = SIZE_MAX);

}  // namespace ptec::qnn
