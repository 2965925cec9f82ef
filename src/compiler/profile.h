#pragma once

#include "compiler/options.h"
#include "report/report.h"

namespace ptec::inline compiler {

// Times each method of the program that the report speaks of, which has been written. A method that the engine cannot
// run, such as one with a custom op, gets the reason in place of times.
void add_profiles(Report& report, const CompileOptions& options);

}  // namespace ptec::inline compiler
