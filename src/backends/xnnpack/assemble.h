#pragma once

#include "backends/xnnpack/plan.h"

namespace ptec::xnnpack {

// A whole partition's plan. Its arguments are places in `tensors`.
struct Subgraph : Plan {
  std::vector<int> inputs, outputs;
};

// Joins the plans of the body's nodes.
Subgraph assemble(const Graph& body, ProgramBuilder& builder);

}  // namespace ptec::xnnpack
