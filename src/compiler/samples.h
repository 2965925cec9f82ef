// Calibration samples, from the user's files.
#pragma once

#include "ir/method.h"
#include "quant/calibrate.h"

namespace ptec::inline compiler {

// No range can be calibrated on a NaN.
enum class Nans : uint8_t { refused, allowed };

// The paths, with each folder replaced by its files of arrays.
std::vector<std::string> sample_files(const std::vector<std::string>& paths);
// A call for each file, or for a decoder, the calls that read its texts. With no file, the export's example.
// With `mixed_sizes`, files of other sizes than the method's are left out. The method must outlast the result.
Samples samples_of(const Method& method, const std::vector<std::string>& paths, bool mixed_sizes,
                   Nans nans = Nans::refused);

}  // namespace ptec::inline compiler
