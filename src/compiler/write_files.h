#pragma once

#include "base/input_files.h"
#include "compiler/options.h"
#include "report/report.h"

namespace ptec::inline compiler {

// The whole of a compile. Every file appears at once and whole, or none does. `inputs` are those that it reads.
Report write_files(const std::vector<Source>& sources, const InputFiles& inputs, const std::string& output,
                   const CompileOptions& options);

}  // namespace ptec::inline compiler
