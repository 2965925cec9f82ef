#pragma once

#include "compiler/targets.h"
#include "ir/method.h"

namespace ptec::inline compiler {

// Refuses a model that the options cannot serve, and makes the changes that come ahead of calibration.
void prepare(Method& method, const Targets& targets);
// Optimizes and partitions the method, and adds it to the program.
MethodReport lower(Method& method, const std::string& name, const CompileOptions& options, const Targets& targets,
                   ProgramBuilder& builder);

}  // namespace ptec::inline compiler
