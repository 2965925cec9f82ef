#pragma once

#include "base/file.h"
#include "compiler/targets.h"
#include "ir/method.h"
#include "quant/quantizer.h"

namespace ptec::inline compiler {

// Below this, a classifier's top answer or an embedding's direction is commonly lost.
constexpr double useless_snr = 10;

enum class Measuring : uint8_t {
  for_report,
  to_decide,  // No figure is shown, but they may change the layers' precisions.
};

// For a backend that plans its numbers.
struct NpuQuantizing {
  const Graph& exact;  // The graph as it was before it was legalized.
  decltype(QuantizerOptions::repair) repair;
};

// What a method is calibrated and measured on.
struct Calibration {
  std::string model_path;
  std::vector<std::string> sample_paths, evaluation_paths;
  OutputFile* statistics_file = nullptr;  // Gets what calibration learned.
  // It then takes only the samples that fit it, and rounds its weights as the others do.
  bool one_of_several_sizes = false;
  bool one_of_several = false;  // Methods may have weights in common, so none is fitted to text of its own.
  Measuring measuring = Measuring::for_report;
  // If the caller has worked them out from those files.
  const Samples *samples = nullptr, *evaluation = nullptr;
  const NpuQuantizing* npu = nullptr;
  bool wary = false;  // Whether the emulator has shown that one run of the NPU's model is too hopeful.
  double thrift = 1;  // As in QuantizerOptions.
  double spare_bytes = 0, other_bytes = 0;  // Likewise.
  bool is_language_model = false;           // Though it may not have a decoder's ports.

  bool has_samples() const { return samples || !sample_paths.empty(); }
};

// Calibrates and quantizes the method's graph.
QuantizationReport quantize_method(Method& method, const Calibration& calibration, const CompileOptions& options,
                                   const Targets& targets);

}  // namespace ptec::inline compiler
