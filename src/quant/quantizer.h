#pragma once

#include "quant/apply.h"
#include "quant/evaluator.h"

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
  std::map<std::string, double> targets;  // The least of each task figure, by its name.
  bool describes_layers = true;           // Whether the noise of each is wanted.
  bool recovers_small_models = true;      // Rather than only from a result that is useless.
  bool is_language_model = false;
  // If not 0, layers are raised until the program has about this many bytes. Only `thrift` of the room is used, which
  // is for a caller that has found the estimate too low, or has other methods to fit in.
  uint64_t max_bytes = 0;
  double thrift = 1;
  double other_bytes = 0;  // That the program has besides this graph's.
  double spare_bytes = 0;  // With no size, how many to spend all the same.
  // For an NPU: places nodes in float or on the CPU, where the graph that `quantized` makes would lose an output.
  std::function<void(const std::function<Body()>& quantized, int fewest_weight_bits)> repair;
};

// What the program is fitted to, and what stands in for it while it is judged.
struct Fitting {
  Statistics statistics;
  // If those take in the samples that it is judged on: the statistics of the others.
  std::optional<Statistics> trial;
  // If there are no others. It is then judged without the techniques that fit weights to samples.
  bool has_one_sample = false;
};

struct QuantizerResult {
  struct Layer {
    Origin origin;
    Precision precision;
    std::string reason;  // Why it has not the precision that the scheme gives.
    double snr = 0;      // Of its own result, given its float input, on one sample. Infinite if it is not quantized.
    std::optional<double> output_snr;  // Of the outputs, if it alone is quantized and the layers were ranked.
  };
  Body graph;
  std::vector<Layer> layers;
  std::vector<std::pair<Origin, std::string>> float_ops;
  Evaluation evaluation;
  int raised_layers = 0;
  std::string raised_for;        // As Goal::purpose.
  double spent_bytes = 0;        // On raising layers for a size.
  bool misses_goal = false;      // The user's.
  double measuring_seconds = 0;  // All but quantizing the weights and building the graph.
};

// What a calibration for these options must record.
Wanted wanted_statistics(const Graph& graph, const QuantizerOptions& options);
// What the weights alone take with these options, before any layer is raised.
double least_bytes(const Graph& graph, const EncodingRules& rules, const QuantizerOptions& options);
// `graph` is simplified. With no evaluator, nothing is run, and the result has no figures.
QuantizerResult quantize(const Graph& graph, const Fitting& fitting, const Evaluator* evaluator,
                         const EncodingRules& rules, const QuantizerOptions& options);

}  // namespace ptec::inline quant
