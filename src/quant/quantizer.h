#pragma once

#include "quant/apply.h"
#include "quant/calibrate.h"
#include "quant/figures.h"

namespace ptec::inline quant {

// "int8", "int8-dynamic" and so on. "float" leaves a layer alone.
std::vector<std::string> scheme_names();
// Those for a backend that has this EncodingRules::throughout.
std::vector<std::string> scheme_names(bool throughout);
// "equalization", "smoothing" and so on.
std::vector<std::string> technique_names();

struct QuantizerOptions {
  std::string scheme;
  int64_t group = 32;
  // A pattern of module paths, and the scheme for those layers. The last that matches counts.
  std::vector<std::pair<std::string, std::string>> exceptions;
  std::optional<double> least_snr;
  RangeMethod ranges = RangeMethod::least_error;
  std::vector<std::string> without;  // Techniques to leave out, from technique_names().
  // Whether methods that are calibrated apart must get the same weights. Techniques that change them are then left out.
  bool same_weights_for_any_samples = false;
  const Reference* reference = nullptr;  // What to measure against, if not the graph itself.
  bool repairs = false;                  // Whether to place nodes in float or on the CPU, where an NPU loses an output.
  bool sparing = false;                  // As in ErrorGoal.
  bool wary = false;                     // As in figures_on_npu().
};

struct QuantizerResult {
  struct Layer {
    Origin origin;
    Precision precision;
    std::string reason;  // Why it has not the precision that the scheme gives.
    double snr = 0;  // Of its own result, given its float input, on the first sample. Infinite if it is not quantized.
  };
  Body graph;
  std::vector<Layer> layers;
  std::vector<std::pair<Origin, std::string>> float_ops;
  Figures figures;
  size_t measured_samples = 0;
  double measuring_seconds = 0;  // All but quantizing the weights and building the graph.
};

// What a calibration for these options must record.
Wanted wanted_statistics(const Graph& graph, const QuantizerOptions& options);
// `graph` is simplified. With no sample to measure on, nothing is run, and the result has no figures.
QuantizerResult quantize(Graph& graph, const Statistics& statistics, const Samples& samples, const EncodingRules& rules,
                         const QuantizerOptions& options);

}  // namespace ptec::inline quant
