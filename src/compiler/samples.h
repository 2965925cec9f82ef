// Calibration samples, from the user's files.
#pragma once

#include "ir/method.h"
#include "quant/calibrate.h"
#include "runtime/decoder.h"
#include "runtime/sample_options.h"

namespace ptec::inline compiler {

// No range can be calibrated on a NaN.
enum class Nans : uint8_t { refused, allowed };

// The paths, with each folder replaced by the samples under it.
std::vector<std::string> sample_files(const std::vector<std::string>& paths, const SampleOptions& options = {});
// The calls that the files make, or for a decoder, the calls that read its texts. With no file, the export's example.
// Every one is read and checked at once. With `mixed_sizes`, those of other sizes than the method's are left out.
// The method must outlast the result.
Samples samples_of(const Method& method, const std::vector<std::string>& paths, bool mixed_sizes,
                   Nans nans = Nans::refused, const SampleOptions& options = {});

// The calls that read texts which the decoder has written.
Samples own_samples(const Decoder& decoder, const std::vector<Ints>& texts);

}  // namespace ptec::inline compiler
