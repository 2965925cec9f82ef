#pragma once

#include "compiler/npu_plan.h"

namespace ptec::inline compiler {

// A lowered method, and what it was planned on.
struct PlannedMethod {
  const Method* method;
  NpuPlan plan;
};

// Runs the methods on the emulator, if the options and the time allow, and writes what it finds into their reports.
// False if the emulator has got a layer wrong, which the target will refuse in the next try.
bool check_methods(const std::vector<PlannedMethod>& methods, const CompileOptions& options, SelfCheck& check,
                   std::vector<MethodReport>& reports);

}  // namespace ptec::inline compiler
