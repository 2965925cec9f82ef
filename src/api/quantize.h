// Private to this folder.
#pragma once

#include "api/compile.h"
#include "base/file.h"
#include "ir/method.h"

namespace ptec {

// Calibrates and quantizes the method's graph. With `statistics`, what calibration learned is written there.
QuantizationReport quantize_method(Method& method, const std::vector<std::string>& sample_paths,
                                   const CompileOptions& options, OutputFile* statistics);

}  // namespace ptec
