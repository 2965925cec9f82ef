#pragma once

#include "backends/backend.h"

namespace ptec::delegate {

// The weights become the program's named data.
EmittedPartition write_payload(const Graph& body, ProgramBuilder& builder);

}  // namespace ptec::delegate
