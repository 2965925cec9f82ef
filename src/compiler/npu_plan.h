#pragma once

#include "compiler/quantize.h"

namespace ptec::inline compiler {

// What planning a method's precision leaves for the check on the emulator.
struct NpuPlan {
  QuantizationReport report;
  Samples samples;                     // Those that were measured, or one that is made up. They are in memory.
  std::optional<Reference> reference;  // For those that were measured.
  Figures expected;                    // On those, by the engine's model of the NPU.
};

// Prepares the method for the NPU, and quantizes it if asked. Whatever the NPU's numbers would spoil is placed in
// float, or on the CPU.
NpuPlan plan_for_npu(Method& method, Calibration calibration, const CompileOptions& options, const Targets& targets);

}  // namespace ptec::inline compiler
