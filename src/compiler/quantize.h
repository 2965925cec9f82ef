#pragma once

#include "base/file.h"
#include "compiler/targets.h"
#include "ir/method.h"
#include "quant/figures.h"

namespace ptec::inline compiler {

// Below this, a classifier's top answer or an embedding's direction is commonly lost.
constexpr double useless_snr = 10;

enum class Measuring : uint8_t { where_cheap, never };

// What a method is calibrated and measured on.
struct Calibration {
  std::string model_path;
  std::vector<std::string> sample_paths;
  OutputFile* statistics_file = nullptr;  // Gets what calibration learned.
  // It then takes only the samples that fit it, and rounds its weights as the others do.
  bool one_of_several_sizes = false;
  Measuring measuring = Measuring::where_cheap;
  const Samples* samples = nullptr;  // If the caller has worked them out from those files.
  // For an NPU: the results from before the graph was legalized. With them, a lost output is repaired.
  const Reference* reference = nullptr;
  bool wary = false;  // Whether the emulator has shown that one run of the NPU's model is too hopeful.
};

// Calibrates and quantizes the method's graph.
QuantizationReport quantize_method(Method& method, const Calibration& calibration, const CompileOptions& options,
                                   const Targets& targets);

std::vector<QuantizationReport::Output> named_figures(const Method& method, const Figures& figures);

}  // namespace ptec::inline compiler
