#pragma once

#include "backends/backend.h"

namespace ptec::xnnpack {

// Joins the plans of a partition's nodes into one XNNPACK graph.
EmittedPartition emit_delegate(const Graph& body, ProgramBuilder& builder);

}  // namespace ptec::xnnpack
