#pragma once

#include <optional>

#include "runtime/array.h"
#include "runtime/options.h"

namespace ptec::inline verification {

struct VerifyOptions {
  LoadOptions load;  // As the program was compiled, which of its methods is meant, and what is to run it.
  // One for each call, on one instance. With none, it takes the export's example and makes more: at other sizes if the
  // model is dynamic, and over several calls if it has state.
  std::vector<Arrays> inputs;
  std::vector<std::string> samples;  // Files or folders, for further calls.
  std::optional<double> min_snr;     // In dB. The default follows the precision that the program computes in.
  int threads = 0;
};

}  // namespace ptec::inline verification
