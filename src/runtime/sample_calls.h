#pragma once

#include "ir/method.h"
#include "runtime/array.h"
#include "runtime/sample_options.h"

namespace ptec::inline runtime {

// Calibration takes stacked arrays in more forms.
enum class SampleUse : uint8_t { running, calibrating };

// The calls that files of arrays, pictures and sound make, and folders of them. Errors name the file.
// It looks into every file, and holds few in memory. The calls do not refer to the method.
std::vector<SampleCall> sample_calls(const Method& method, const std::vector<std::string>& paths,
                                     const SampleOptions& options, SampleUse use = SampleUse::running);

}  // namespace ptec::inline runtime
