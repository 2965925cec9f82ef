#include "compiler/quantize.h"

#include <algorithm>
#include <cmath>

#include "base/paths.h"
#include "base/stopwatch.h"
#include "compiler/calibration_policy.h"
#include "compiler/fitting.h"
#include "compiler/judging.h"
#include "compiler/own_text.h"
#include "compiler/samples.h"
#include "compiler/saved_statistics.h"
#include "compiler/size_limit.h"
#include "models/seq2seq.h"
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
  const std::vector<std::string> techniques = quantize_choices().techniques;
  for (const std::string& name : given.without)
    if (std::ranges::count(techniques, name) == 0)
      throw Error("there is no technique called {}", name).help("choose from {}", join(techniques));
  options.max_bytes = size_limit(given.max_size);
  options.without = given.without;
  for (const auto& [name, least] : given.targets)
    if (!std::isfinite(least) || (least > 1 && !given.metrics.contains(name)))
      throw Error("no model can reach {}={}", name, least).help("a task figure is at most 1, as in top1=0.98");
  options.targets = given.targets;
  return options;
}

int64_t count_weights(const Graph& graph) {
  int64_t count = 0;
  std::set<int> counted;
  for (const Node* node : graph.nodes())
    if (is_layer(*node) && counted.insert(weight_of(*node).id()).second)
      count += weight_of(*node).type().count().value();
  return count;
}

void require_f32_weights(const Graph& graph) {
  const auto is_half_weight = [](const Node* node) {
    return node->as<Constant>() && node->output().rank() > 1 && is_half(node->output().dtype());
  };
  if (std::ranges::any_of(graph.nodes(), is_half_weight) &&
      std::ranges::none_of(graph.nodes(), [](const Node* node) { return is_layer(*node); }))
    throw Error("its weights are 16-bit floats, and only f32 layers can be quantized").help("use --dtype f32");
}

CalibrationPolicy policy_for(const Method& method, const Calibration& calibration, const QuantizeOptions& given,
                             Wanted wanted) {
  const bool is_decoder = decoder_of(method).has_value();
  const CalibrationPolicy policy = calibration_policy({
      .has_samples = calibration.has_samples(),
      // Made-up sound or hidden states are nothing like real ones, even to measure on.
      .has_example = !is_seq2seq(method) && method.example_inputs.size() == method.graph->inputs().size(),
      .example_is_real = !method.torch_version.empty(),
      .is_decoder = is_decoder || method.from_checkpoint,
      .weights = count_weights(*method.graph),
      .needs_ranges = wanted.histograms && given.statistics.empty(),
      .has_target =
          (given.min_snr || !given.targets.empty() || !given.max_size.empty()) && calibration.evaluation_paths.empty(),
      .saves_statistics = calibration.statistics_file != nullptr,
      .is_4_bit_dynamic = given.scheme == "8da4w",
      // A decoder is slow to measure, and only fixed ranges make one collapse.
      .wants_figures = calibration.measuring == Measuring::for_report || !is_decoder || wanted.histograms,
      .may_write_text = can_write_text(method) && given.statistics.empty() && !calibration.one_of_several &&
                        std::ranges::count(given.without, self_calibration) == 0,
  });
  if (!policy.possible && is_seq2seq(method))
    throw Error("fixed ranges, --min-snr, --max-size and --target need real samples")
        .help("{}", takes_speech(method) ? "add --calibrate with a folder of clips"
                                         : "T5 takes none, so choose int8 or 8da4w, with no target");
  if (!policy.possible && (given.statistics.empty() || calibration.evaluation_paths.empty()))
    throw Error("it holds no example inputs to calibrate and measure on")
        .help("add --calibrate with {}", is_decoder ? "a .npy file of tokens" : "some samples of its inputs");
  if (!given.max_size.empty() && method.from_checkpoint && !policy.writes_text && calibration.sample_paths.empty() &&
      calibration.evaluation_paths.empty())
    throw Error("--max-size needs real inputs to rank the layers on").help("add --calibrate with some");
  return policy;
}

bool share_a_file(const std::vector<std::string>& some_paths, const std::vector<std::string>& other_paths) {
  if (other_paths.empty()) return false;
  const std::vector<std::string> files = sample_files(some_paths);
  std::set<std::string> known;
  for (const std::string& file : files) known.insert(normal_path(file));
  return std::ranges::any_of(sample_files(other_paths),
                             [&](const std::string& file) { return known.contains(normal_path(file)); });
}

void add_layers(QuantizationReport& report, const Graph& graph, const QuantizerResult& result) {
  for (const Node* node : graph.nodes())
    if (node->placement() == Placement::in_float && !node->as<Constant>())
      report.raised.push_back({layer_of(node->origin()), "float", node->origin().placement.reason, INFINITY});
  for (const auto& [origin, precision, reason, snr, output_snr] : result.layers)
    report.layers.push_back({layer_of(origin), to_string(precision), reason, snr, output_snr});
  for (const auto& [origin, reason] : result.float_ops)
    report.float_ops.push_back({layer_of(origin), "float", reason, INFINITY});
  report.raised_layers = result.raised_layers;
  report.raised_for = result.raised_for;
  report.spent_bytes = static_cast<uint64_t>(result.spent_bytes);
}

bool is_useless(const QuantizationReport::Output& output) {
  return !output.is_selection && (!(output.snr >= useless_snr) || std::ranges::any_of(output.parts, is_useless));
}

void add_warnings(QuantizationReport& report, const QuantizerResult& result, const EncodingRules& rules) {
  if ((!rules.throughout || !result.layers.empty()) &&
      std::ranges::all_of(result.layers, [](const auto& layer) { return layer.precision == Precision{}; }) &&
      report.scheme != "float")
    report.warnings.emplace_back("no layer was quantized; --report says why for each");
  if (result.misses_goal)
    report.warnings.push_back(fmt::format("no mix of precisions was enough {}", printable(result.raised_for)));
  if (std::ranges::any_of(report.outputs, is_useless))
    report.warnings.push_back(
        fmt::format("under {} dB the result is likely useless; try --min-snr 20, or --keep-float on the worst layers",
                    useless_snr));
}

}  // namespace

QuantizeChoices quantize_choices() {
  std::vector<std::string> techniques = technique_names();
  techniques.emplace_back(self_calibration);
  return {scheme_names(), {std::begin(range_names), std::end(range_names)}, techniques, task_names()};
}

QuantizationReport quantize_method(Method& method, const Calibration& calibration, const CompileOptions& options,
                                   const Targets& targets) {
  const QuantizeOptions& given = options.quantize;
  const EncodingRules* rules = targets.chosen().encodings;
  if (!rules)
    throw Error("the {} backend has no integer layers, so quantizing would only lose accuracy", options.backend)
        .help("use --backend {}", backend_for(given.scheme));
  QuantizerOptions quantizer = quantizer_options(given);
  quantizer.same_weights_for_any_samples = calibration.one_of_several_sizes;
  const std::optional<Decoder> decoder = decoder_of(method);
  quantizer.is_language_model = decoder || calibration.is_language_model;
  quantizer.spare_bytes = calibration.spare_bytes;
  quantizer.other_bytes = calibration.other_bytes;
  quantizer.thrift = calibration.thrift;
  quantizer.describes_layers = calibration.measuring == Measuring::for_report;
  // An NPU's repairs have seen to those.
  quantizer.recovers_small_models = !rules->npu;
  if (calibration.npu) quantizer.repair = calibration.npu->repair;
  const auto samples_from = [&](const Samples* made, const std::vector<std::string>& paths) {
    Samples found =
        made ? *made : samples_of(method, paths, calibration.one_of_several_sizes, Nans::refused, options.load.samples);
    found.progress = options.progress;
    return found;
  };
  Samples samples = samples_from(calibration.samples, calibration.sample_paths);
  const bool has_samples = calibration.has_samples(), evaluates = !calibration.evaluation_paths.empty();
  const Samples evaluation = evaluates ? samples_from(calibration.evaluation, calibration.evaluation_paths) : Samples();

  Graph& graph = *method.graph;
  targets.pipeline().run(Stage::simplify, graph);
  targets.pipeline().run(Stage::calibrate, graph);
  require_f32_weights(graph);
  Wanted wanted = calibration.statistics_file ? Wanted{true, true} : wanted_statistics(graph, quantizer);
  wanted.every_position = decoder && !decoder->all_logits;
  if (quantizer.is_language_model) wanted.hessian_block = widest_hessian_block(graph);
  const CalibrationPolicy policy = policy_for(method, calibration, given, wanted);
  if (quantizer.max_bytes != 0)
    if (const auto least = static_cast<uint64_t>(least_bytes(graph, *rules, quantizer)); least > quantizer.max_bytes)
      throw too_large(least, quantizer.max_bytes, given.scheme);

  const Stopwatch watch;
  QuantizationReport report{given.scheme};
  FittingPlan plan{.held_out = {samples}};
  OwnText own;
  if (policy.writes_text) own = write_own_text(method, calibration.model_path, wanted.hessian_block, options, targets);
  const bool has_only_own_text = policy.writes_text && !has_samples;
  if (has_only_own_text) {
    samples = own_samples(require_decoder(decoder), own.texts);
    Samples unseen = own_samples(require_decoder(decoder), own.unseen);
    samples.progress = unseen.progress = options.progress;
    plan.held_out = {affordable(graph, unseen, unseen.measured)};
  }
  StatisticsUse saved{calibration.model_path, {graph, method.example_inputs, wanted.every_position}, samples};
  if (!given.statistics.empty()) {
    plan.fitting.statistics = saved.load(given.statistics, has_samples);
    if (!evaluates && policy.measures)
      plan = hold_back_for_saved(graph, samples, wanted, std::move(plan.fitting.statistics));
  } else if (policy.calibrates && has_only_own_text) {
    plan.fitting.statistics.histograms = calibrate(graph, samples, {.histograms = true}).histograms;
  } else if (policy.calibrates && evaluates) {
    plan.fitting.statistics = calibrate(graph, samples, wanted);
  } else if (policy.calibrates) {
    plan = fit_and_hold_back(graph, samples, wanted);
  }
  if (policy.writes_text) {
    // A trial goes without it, as that of saved statistics has to. Its figures are then a little low.
    add_own_text(plan.fitting.statistics, own, graph);
    own.inputs.clear();
  }
  if (evaluates) plan.held_out = all_for_evaluation(graph, evaluation, report.warnings);
  if (calibration.statistics_file) saved.save(plan.fitting.statistics, *calibration.statistics_file);
  std::optional<Evaluator> evaluator;
  if (policy.measures || evaluates)
    evaluator.emplace(calibration.npu ? calibration.npu->exact : graph, plan.held_out, task_options(method, given),
                      rules->npu, calibration.wary);
  report.seconds = watch.seconds();

  const QuantizerResult result = quantize(graph, plan.fitting, evaluator ? &*evaluator : nullptr, *rules, quantizer);
  report.seconds += result.measuring_seconds;
  report.calibration_samples = plan.fitting.statistics.samples;
  report.own_tokens = plan.fitting.statistics.own_tokens;
  report.own_chats = own.has_chats;
  report.basis = share_a_file(calibration.sample_paths, calibration.evaluation_paths)
                     ? QuantizationReport::Basis::fitted
                     : plan.basis;
  add_evaluation(report, method, result.evaluation);
  add_layers(report, graph, result);
  report.warnings.insert(report.warnings.end(), saved.warnings.begin(), saved.warnings.end());
  if (!has_samples && given.statistics.empty() && policy.calibrates && !policy.writes_text)
    report.warnings.push_back(
        fmt::format("it was calibrated{} on the export's one example input; add --calibrate with real samples",
                    evaluator && !evaluates ? " and measured" : ""));
  add_warnings(report, result, *rules);
  method.graph = result.graph;
  return report;
}

}  // namespace ptec::inline compiler
