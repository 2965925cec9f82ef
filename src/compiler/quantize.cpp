#include "compiler/quantize.h"

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"
#include "compiler/calibration_policy.h"
#include "compiler/samples.h"
#include "compiler/saved_statistics.h"
#include "quant/quantizer.h"
#include "report/layers.h"
#include "runtime/decoder.h"

namespace ptec::inline compiler {
namespace {

constexpr std::string_view range_names[] = {"min-max", "percentile", "least-error"};

QuantizerOptions quantizer_options(const QuantizeOptions& given) {
  QuantizerOptions options{given.scheme, given.group_size, given.layer_schemes, given.min_snr};
  const auto* ranges = std::ranges::find(range_names, given.ranges);
  if (ranges == std::end(range_names))
    throw Error("there is no range method called {}", given.ranges).help("choose one of {}", join(range_names));
  options.ranges = static_cast<RangeMethod>(ranges - range_names);
  for (const std::string& name : given.without)
    if (std::ranges::count(technique_names(), name) == 0)
      throw Error("there is no technique called {}", name).help("choose from {}", join(technique_names()));
  options.without = given.without;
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
  return {scheme_names(),
          {std::begin(range_names), std::end(range_names)},
          technique_names(),
          {"classification", "embedding", "detection", "segmentation", "none"}};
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
  const auto& [model_path, sample_paths, statistics_file, one_of_several_sizes, measuring, made, reference, wary] =
      calibration;
  const QuantizeOptions& given = options.quantize;
  const EncodingRules* rules = targets.chosen().encodings;
  if (!rules)
    throw Error("the {} backend has no integer layers, so quantizing would only lose accuracy", options.backend)
        .help("use --backend {}", backend_for(given.scheme));
  QuantizerOptions quantizer = quantizer_options(given);
  quantizer.same_weights_for_any_samples = one_of_several_sizes;
  quantizer.reference = reference;
  quantizer.repairs = reference != nullptr;
  quantizer.sparing = options.require_full;
  quantizer.wary = wary;
  Samples samples =
      made ? *made : samples_of(method, sample_paths, one_of_several_sizes, Nans::refused, options.load.samples);
  samples.progress = options.progress;
  Graph& graph = *method.graph;
  targets.pipeline().run(Stage::simplify, graph);
  targets.pipeline().run(Stage::calibrate, graph);
  const auto is_half_weight = [](const Node* node) {
    return node->as<Constant>() && node->output().rank() > 1 && is_half(node->output().dtype());
  };
  if (std::ranges::any_of(graph.nodes(), is_half_weight) &&
      std::ranges::none_of(graph.nodes(), [](const Node* node) { return is_layer(*node); }))
    throw Error("its weights are 16-bit floats, and only f32 layers can be quantized").help("use --dtype f32");

  Wanted wanted = statistics_file ? Wanted{true, true} : wanted_statistics(graph, quantizer);
  const std::optional<Decoder> decoder = decoder_of(method);
  wanted.every_position = decoder && !decoder->all_logits;
  const auto [possible, calibrates, measures] = calibration_policy({
      .has_samples = !sample_paths.empty(),
      .has_example = method.example_inputs.size() == graph.inputs().size(),
      .example_is_real = !method.torch_version.empty(),
      .is_decoder = decoder.has_value(),
      .weights = count_weights(graph),
      .needs_ranges = wanted.histograms && given.statistics.empty(),
      .has_target = given.min_snr.has_value(),
      .saves_statistics = statistics_file != nullptr,
      .is_4_bit_dynamic = given.scheme == "8da4w",
      .wants_figures = measuring != Measuring::never,
  });
  if (!possible)
    throw Error("it holds no example inputs to calibrate and measure on")
        .help("add --calibrate with {}", decoder ? "a .npy file of tokens" : "some .npz files of inputs");
  if (!measures) samples.measured = 0;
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

}  // namespace ptec::inline compiler
