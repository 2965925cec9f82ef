#pragma once

#include "api/compiling/targets.h"
#include "ir/method.h"

namespace ptec {

// Refuses a model that the options cannot serve, and makes the changes that come ahead of calibration.
void prepare(Method& method, const CompileOptions& options, const Targets& targets);
// For a backend that has a draft. An op's pieces run in integers too, so it is split before calibration.
void legalize_for_draft(Method& method, const CompileOptions& options, const Targets& targets);
// Optimizes and partitions the method, and adds it to the program.
MethodReport lower(Method& method, const std::string& name, const CompileOptions& options, const Targets& targets,
                   ProgramBuilder& builder);

}  // namespace ptec
