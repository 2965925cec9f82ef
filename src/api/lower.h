// Private to this folder.
#pragma once

#include "api/compile.h"
#include "backends/backend.h"
#include "ir/method.h"

namespace ptec {

const Backend& find_backend(const CompileOptions& options);
// Takes one method from import to instructions, and adds it to the program.
MethodReport lower(Method& method, const std::string& name, const CompileOptions& options, ProgramBuilder& builder);

}  // namespace ptec
