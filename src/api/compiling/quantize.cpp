#include "api/compiling/quantize.h"

#include <algorithm>
#include <cmath>

#include "api/compiling/samples.h"
#include "api/compiling/saved_statistics.h"
#include "api/loading/decoder.h"
#include "api/results.h"
#include "base/stopwatch.h"
#include "passes/masks.h"
#include "passes/passes.h"
#include "quant/quantizer.h"

namespace ptec {
namespace {

// Running a decoder with more weights than this takes far more time and memory than rounding them.
constexpr int64_t most_weights_to_run = 10'000'000;
constexpr std::string_view range_names[] = {"min-max", "percentile", "least-error"};
constexpr std::pair<std::string_view, bool Techniques::*> technique_switches[] = {
    {"equalization", &Techniques::equalization},
    {"smoothing", &Techniques::smoothing},
    {"bias-correction", &Techniques::bias_correction},
    {"error-compensation", &Techniques::error_compensation}};

QuantizerOptions quantizer_options(const QuantizeOptions& given) {
  QuantizerOptions options{given.scheme, given.group_size, given.layer_schemes, given.min_snr};
  const auto* ranges = std::ranges::find(range_names, given.ranges);
  if (ranges == std::end(range_names))
    throw Error("there is no range method called {}", given.ranges).help("choose one of {}", join(range_names));
  options.techniques.ranges = static_cast<RangeMethod>(ranges - range_names);
  for (const std::string& name : given.without) {
    const auto* found =
        std::ranges::find_if(technique_switches, [&](const auto& entry) { return entry.first == name; });
    if (found == std::end(technique_switches))
      throw Error("there is no technique called {}", name).help("choose from {}", join(quantize_choices().techniques));
    options.techniques.*found->second = false;
  }
  return options;
}

int64_t count_weights(const Graph& graph) {
  int64_t count = 0;
  for (const Node* node : graph.nodes())
    if (is_layer(*node)) count += weight_of(*node).type().count().value();
  return count;
}

}  // namespace

QuantizeChoices quantize_choices() {
  QuantizeChoices choices{scheme_names(), {std::begin(range_names), std::end(range_names)}};
  for (const auto& [name, member] : technique_switches) choices.techniques.emplace_back(name);
  return choices;
}

std::vector<QuantizationReport::Output> named_figures(const Method& method, const Figures& figures) {
  const std::vector<const Port*> ports = tensor_ports(method.outputs);
  std::vector<QuantizationReport::Output> outputs;
  for (const Figure& figure : figures)
    if (figure.part.empty())
      outputs.push_back({ports[figure.output]->name, figure.snr});
    else
      outputs.back().parts.push_back({figure.part, figure.snr});
  return outputs;
}

QuantizationReport quantize_method(Method& method, const Calibration& calibration, const CompileOptions& options,
                                   const Targets& targets) {
  const auto& [model_path, sample_paths, statistics_file, one_of_several_sizes, measuring, made, reference] =
      calibration;
  const QuantizeOptions& given = options.quantize;
  const EncodingRules* rules = targets.chosen().encodings;
  if (!rules)
    throw Error("the {} backend has no integer layers, so quantizing would only lose accuracy", options.backend)
        .help("use --backend xnnpack");
  QuantizerOptions quantizer = quantizer_options(given);
  if (Techniques& t = quantizer.techniques; one_of_several_sizes)
    t.equalization = t.smoothing = t.error_compensation = false;
  quantizer.reference = reference;
  quantizer.repairs = reference != nullptr;
  quantizer.sparing = options.require_full;
  Samples samples = made ? *made : samples_of(method, sample_paths, one_of_several_sizes);
  samples.progress = options.progress;
  Graph& graph = *method.graph;
  optimize(*method.graph, {.skip = options.debug.skip});
  if (rules->throughout) separate_masks(*method.graph);
  const auto is_half_weight = [](const Node* node) {
    return node->as<Constant>() && node->output().rank() > 1 && is_half(node->output().dtype());
  };
  if (std::ranges::any_of(graph.nodes(), is_half_weight) &&
      std::ranges::none_of(graph.nodes(), [](const Node* node) { return is_layer(*node); }))
    throw Error("its weights are 16-bit floats, and only f32 layers can be quantized").help("use --dtype f32");

  Wanted wanted = statistics_file ? Wanted{true, true} : wanted_statistics(graph, quantizer);
  if (const std::optional<Decoder> decoder = as_decoder(method)) wanted.every_position = !decoder->all_logits;
  const bool has_example = method.example_inputs.size() == graph.inputs().size(),
             can_do_without = sample_paths.empty() && as_decoder(method) && !given.min_snr &&
                              (!wanted.histograms || !given.statistics.empty()) && !statistics_file;
  if (sample_paths.empty() && !has_example && !can_do_without)
    throw Error("it holds no example inputs to calibrate and measure on")
        .help("add --calibrate with {}", as_decoder(method) ? "a .npy file of tokens" : "some .npz files of inputs");
  if ((measuring == Measuring::never && !given.min_snr) ||
      (can_do_without && (!has_example || count_weights(graph) > most_weights_to_run)))
    samples.measured = 0;
  // An export's example is a few real tokens, which help a little. A checkpoint's are made up, and 8da4w is the scheme
  // of models that are too large to run lightly.
  const bool calibrates = !can_do_without || (has_example && !method.torch_version.empty() && given.scheme != "8da4w");
  const Stopwatch watch;
  Statistics statistics;
  StatisticsUse saved{model_path, {graph, method.example_inputs, wanted.every_position}, samples};
  if (!given.statistics.empty())
    statistics = saved.load(given.statistics, !sample_paths.empty());
  else if (calibrates)
    statistics = calibrate(graph, samples, wanted);
  if (statistics_file) saved.save(statistics, *statistics_file);
  const double calibrating = watch.seconds();
  const QuantizerResult result = quantize(graph, statistics, samples, *rules, quantizer);

  QuantizationReport report{given.scheme, statistics.samples, result.measured_samples,
                            calibrating + result.measuring_seconds};
  report.warnings = saved.warnings;
  report.outputs = named_figures(method, result.figures);
  for (const Node* node : graph.nodes())
    if (node->placement() == Placement::in_float && !node->as<Constant>())
      report.raised.push_back({layer_of(node->origin()), "float", node->origin().placement.reason, INFINITY});
  for (const auto& [origin, precision, reason, snr] : result.layers)
    report.layers.push_back({layer_of(origin), to_string(precision), reason, snr});
  for (const auto& [origin, reason] : result.float_ops)
    report.float_ops.push_back({layer_of(origin), "float", reason, INFINITY});
  if (sample_paths.empty() && given.statistics.empty() && calibrates)
    report.warnings.push_back(
        fmt::format("it was calibrated{} on the export's one example input; add --calibrate with real samples",
                    samples.measured ? " and measured" : ""));
  if ((!rules->throughout || !result.layers.empty()) &&
      std::ranges::all_of(result.layers, [](const auto& layer) { return layer.precision == Precision{}; }))
    report.warnings.emplace_back("no layer was quantized; --report says why for each");
  if (!(worst_snr(result.figures) >= useless_snr))
    report.warnings.push_back(
        fmt::format("under {} dB the result is likely useless; try --min-snr 20, or --keep-float on the worst layers",
                    useless_snr));
  method.graph = result.graph;
  return report;
}

}  // namespace ptec
