// Runs a lowered method with its partitions on Qualcomm's emulator, and holds each to the engine's model of the NPU.
#pragma once

#include <map>

#include "backends/qnn/bisect.h"
#include "backends/qnn/compiler.h"
#include "quant/calibrate.h"

namespace ptec::qnn {

// Each partition's payload, in which its graph has the method's name. Empty if the emulator could not load it.
using Payloads = std::map<const ptec::Graph*, Bytes>;

// About how long one call of the method takes on the emulator. It is the same on every machine.
double emulator_seconds(const ptec::Graph& top);

struct CheckResult {
  std::vector<Tensors> outputs;  // For each sample.
  std::optional<Fault> fault;    // If there is one, there are no outputs.
  std::string obstacle;          // Nor if the engine cannot run the rest of the method, for this reason.
};
CheckResult check_on_emulator(const ptec::Graph& top, const std::string& method, const Payloads& payloads,
                              const Samples& samples, Compiler& compiler);

}  // namespace ptec::qnn
