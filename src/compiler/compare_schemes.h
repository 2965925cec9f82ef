#pragma once

#include "compiler/options.h"
#include "report/report.h"

namespace ptec::inline compiler {

// The scheme of the compile that `report` is of, and then each in `options.quantize.compare`. No file is left.
std::vector<SchemeComparison> compare_schemes(const std::vector<Source>& sources, const CompileOptions& options,
                                              const Report& report);

}  // namespace ptec::inline compiler
