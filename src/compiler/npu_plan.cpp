#include "compiler/npu_plan.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "compiler/judging.h"
#include "compiler/lower.h"
#include "compiler/samples.h"
#include "ops/quantize.h"
#include "quant/npu/model.h"
#include "quant/npu/placing.h"
#include "quant/schemes.h"
#include "runtime/rgb_bytes.h"
#include "runtime/stand_ins.h"

namespace ptec::inline compiler {
namespace {

constexpr size_t most_planned_samples = 16;

// Or else the example.
Samples all_samples(const Method& method, const Calibration& calibration, const CompileOptions& options) {
  if (!calibration.sample_paths.empty())
    return samples_of(method, calibration.sample_paths, calibration.one_of_several_sizes,
                      quantizes(options.quantize) ? Nans::refused : Nans::allowed, options.load.samples);
  return {1,
          [&](size_t) { return rounded_to_pixels(stand_in_inputs(method), {.folded = options.load.samples.folded}); }};
}

Samples first_in_memory(const Samples& all, const CompileOptions& options) {
  std::vector<Tensors> calls;
  for (size_t k = 0; k < std::min({all.count, all.measured, most_planned_samples}); ++k) calls.push_back(all.load(k));
  Samples kept = all;
  kept.count = calls.size();
  kept.load = [calls](size_t k) { return calls[k]; };
  kept.progress = options.progress;
  return kept;
}

// For a graph that ptec does not quantize, though PyTorch may have.
Figures repair_halves(Graph& graph, const NpuPlan& plan, const NpuArithmetic& npu, bool sparing, bool wary) {
  const auto measure = [&] {
    return figures_on_npu(graph, npu, *plan.reference, plan.samples, plan.samples.count, wary);
  };
  // Its roundings fall either way at the least change, which is no fault of the NPU's.
  const bool is_quantized = std::ranges::any_of(
      graph.nodes(), [](const Node* node) { return node->as<Quantize>() || node->as<RoundDynamic>(); });
  return is_quantized ? measure() : place_by_error(graph, measure(), {.sparing = sparing}, measure);
}

QuantizationReport quantize_and_repair(Method& method, const Graph& exact, NpuPlan& plan, Calibration calibration,
                                       const CompileOptions& options, const Targets& targets) {
  Graph& graph = *method.graph;
  const auto repair = [&](const std::function<Body()>& quantized, int weight_bits) {
    if (!plan.reference) return;
    const auto measure = [&] {
      return figures_on_npu(*quantized(), targets.chosen().encodings->npu.value(), *plan.reference, plan.samples,
                            plan.samples.count, calibration.wary);
    };
    const ErrorGoal goal{.quantized = true, .weight_bits = weight_bits, .sparing = options.require_full};
    plan.expected = place_by_error(graph, measure(), goal, measure);
  };
  const NpuQuantizing npu{exact, repair};
  calibration.npu = &npu;
  return quantize_method(method, calibration, options, targets);
}

// Nothing is fitted to the samples in fp16, so any will do. The example alone gets no task figures, unless asked.
QuantizationReport judge_halves(const Method& method, const Graph& exact, const NpuPlan& plan,
                                const Calibration& calibration, const CompileOptions& options,
                                const NpuArithmetic& npu) {
  QuantizationReport report{.scheme = "fp16"};
  const QuantizeOptions& given = options.quantize;
  if (!given.targets.empty())
    throw Error("--target chooses among integer precisions, and fp16 has none")
        .help("add --quantize 16a8w, or leave it out");
  HeldOut samples{plan.samples};
  if (!calibration.evaluation_paths.empty()) {
    const Samples all = samples_of(method, calibration.evaluation_paths, calibration.one_of_several_sizes,
                                   Nans::allowed, options.load.samples);
    samples = all_for_evaluation(exact, all, report.warnings);
  } else if (!plan.reference) {
    return report;
  } else if (calibration.sample_paths.empty() && given.task.empty() && given.metrics.empty()) {
    report.measured_samples = plan.reference->size();
    report.outputs = named_figures(method, plan.expected);
    return report;
  }
  add_evaluation(report, method,
                 Evaluator(exact, samples, task_options(method, given), npu, calibration.wary).evaluate(*method.graph));
  return report;
}

}  // namespace

NpuPlan plan_for_npu(Method& method, Calibration calibration, const CompileOptions& options, const Targets& targets) {
  const Stopwatch watch;
  prepare(method, targets);
  Graph& graph = *method.graph;
  const Samples all = all_samples(method, calibration, options);
  if (!calibration.sample_paths.empty()) calibration.samples = &all;
  NpuPlan plan{.samples = first_in_memory(all, options)};
  Extents extents(graph.value_limit());
  if (!calibration.sample_paths.empty() || method.example_inputs.size() == graph.inputs().size()) try {
      plan.reference.emplace(graph, plan.samples, measure_extents(graph, plan.samples, plan.samples.count, extents));
    } catch (const Error&) {
      // It may call an op of the app's, or refuse an example that was cut to another size.
      if (!calibration.sample_paths.empty()) throw;
    }
  const Body exact = copy_of(graph);
  const bool quantized = quantizes(options.quantize);
  place_by_form(graph, extents);
  place_by_range(graph, extents, quantized ? scheme_precision(options.quantize.scheme).activation_bits : 0);
  targets.pipeline().run(Stage::prepare, *method.graph);
  if (quantized) {
    plan.report = quantize_and_repair(method, *exact, plan, calibration, options, targets);
    return plan;
  }
  const NpuArithmetic& npu = targets.chosen().encodings->npu.value();
  if (plan.reference) plan.expected = repair_halves(graph, plan, npu, options.require_full, calibration.wary);
  plan.report = judge_halves(method, *exact, plan, calibration, options, npu);
  if (worst_snr(plan.expected, Figure::number) < useless_snr)
    plan.report.warnings.push_back(fmt::format(
        "under {} dB the result is likely useless, and no layer was found to blame; try another backend", useless_snr));
  plan.report.seconds = watch.seconds();
  return plan;
}

}  // namespace ptec::inline compiler
