#pragma once

#include "api/compiling/targets.h"
#include "base/file.h"
#include "ir/method.h"

namespace ptec {

struct Samples;

enum class Measuring : uint8_t { where_cheap, never };

// Calibrates and quantizes the method's graph. With `statistics`, what calibration learned is written there.
// One of several sizes takes only the samples that fit it, and rounds its weights as the others do.
// `made` has the samples, if the caller has worked them out from those files.
QuantizationReport quantize_method(Method& method, const std::string& model_path,
                                   const std::vector<std::string>& sample_paths, const CompileOptions& options,
                                   const Targets& targets, OutputFile* statistics, bool one_of_several_sizes = false,
                                   Measuring measuring = Measuring::where_cheap, const Samples* made = nullptr);

}  // namespace ptec
