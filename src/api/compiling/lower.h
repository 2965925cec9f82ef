#pragma once

#include "api/compiling/targets.h"
#include "ir/method.h"

namespace ptec {

// Refuses a model that the options cannot serve, and brings its graph into the form that is to be quantized.
void prepare(Method& method, const CompileOptions& options, const Targets& targets);
// Takes it from there to instructions, and adds it to the program.
MethodReport lower(Method& method, const std::string& name, const CompileOptions& options, const Targets& targets,
                   ProgramBuilder& builder);

}  // namespace ptec
