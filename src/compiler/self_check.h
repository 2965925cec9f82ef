#pragma once

#include "compiler/npu_plan.h"

namespace ptec::inline compiler {

// A lowered method, and what it was planned on.
struct PlannedMethod {
  const Method* method;
  NpuPlan plan;
};

enum class CheckResult : uint8_t {
  passed,
  faulty_layer,  // The emulator has got one wrong, which the target will refuse in the next try.
  too_hopeful,   // No layer is wrong, but an output is poor, and poorer than the plan took it to be.
};

// Runs the methods on the emulator, if the options and the time allow, and writes what it finds into their reports.
CheckResult check_methods(const std::vector<PlannedMethod>& methods, const CompileOptions& options, SelfCheck& check,
                          std::vector<MethodReport>& reports);

}  // namespace ptec::inline compiler
