#pragma once

#include "compiler/options.h"
#include "ir/method.h"

namespace ptec::inline compiler {

// The methods from which ExecuTorch's text runner learns how to call it. None if it is no decoder that the runner
// takes.
std::vector<ConstantMethod> runner_metadata(const Method& method);

}  // namespace ptec::inline compiler
