// The backend of last resort: the kernels that every build of the ExecuTorch runtime can have.
#pragma once

#include "backends/backend.h"
#include "backends/kernel.h"

namespace ptec::portable {

const Backend& backend();
// Throws the reason if no kernel does the node as it is.
KernelPlan plan(const Node& node);
std::vector<Rule> lowerings();

}  // namespace ptec::portable
