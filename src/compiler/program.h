#pragma once

#include "base/file.h"
#include "compiler/targets.h"

namespace ptec::inline compiler {

// The sources as one checked program, whose weights are not yet worked out. `sources` must outlast it. Fills in what
// the report says of the program. With `statistics`, what calibration learned is written there.
pte::Program build_program(const std::vector<Source>& sources, const CompileOptions& options, const Targets& targets,
                           OutputFile* statistics, Report& report);

}  // namespace ptec::inline compiler
