#pragma once

#include "formats/pte/qnn.h"
#include "ir/graph.h"

namespace ptec::qnn {

// A partition's body as one QNN graph, with the inputs and outputs that the runtime expects.
qnn::Graph graph_of(const ptec::Graph& body, const std::string& name);

}  // namespace ptec::qnn
