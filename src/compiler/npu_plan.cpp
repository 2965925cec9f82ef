#include "compiler/npu_plan.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "compiler/lower.h"
#include "compiler/samples.h"
#include "ops/quantize.h"
#include "quant/npu/placing.h"
#include "quant/schemes.h"
#include "runtime/rgb_bytes.h"
#include "runtime/stand_ins.h"

namespace ptec::inline compiler {
namespace {

// Those that are measured, or else the example.
Samples in_memory(const Method& method, const Calibration& calibration, const CompileOptions& options) {
  const Samples all =
      calibration.sample_paths.empty()
          ? Samples{1,
                    [&](size_t) {
                      return rounded_to_pixels(stand_in_inputs(method), {.folded = options.load.samples.folded});
                    }}
          : samples_of(method, calibration.sample_paths, calibration.one_of_several_sizes,
                       quantizes(options.quantize) ? Nans::refused : Nans::allowed, options.load.samples);
  std::vector<Tensors> calls;
  for (size_t k = 0; k < std::min(all.count, all.measured); ++k) calls.push_back(all.load(k));
  return {calls.size(), [calls](size_t k) { return calls[k]; }, options.progress, all.starts_afresh};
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

}  // namespace

NpuPlan plan_for_npu(Method& method, Calibration calibration, const CompileOptions& options, const Targets& targets) {
  const Stopwatch watch;
  prepare(method, targets);
  Graph& graph = *method.graph;
  NpuPlan plan{.samples = in_memory(method, calibration, options)};
  Extents extents(graph.value_limit());
  if (!calibration.sample_paths.empty() || method.example_inputs.size() == graph.inputs().size()) try {
      plan.reference.emplace(graph, plan.samples, measure_extents(graph, plan.samples, plan.samples.count, extents));
    } catch (const Error&) {
      // It may call an op of the app's, or refuse an example that was cut to another size.
      if (!calibration.sample_paths.empty()) throw;
    }
  const bool quantized = quantizes(options.quantize);
  place_by_form(graph, extents);
  place_by_range(graph, extents, quantized ? scheme_precision(options.quantize.scheme).activation_bits : 0);
  targets.pipeline().run(Stage::prepare, *method.graph);
  if (quantized) {
    calibration.reference = plan.reference ? &*plan.reference : nullptr;
    plan.report = quantize_method(method, calibration, options, targets);
    return plan;
  }
  plan.report = {.scheme = "fp16", .measured_samples = plan.reference ? plan.reference->size() : 0};
  if (plan.reference) {
    const Figures figures =
        repair_halves(graph, plan, targets.chosen().encodings->npu.value(), options.require_full, calibration.wary);
    plan.report.outputs = named_figures(method, figures);
    if (std::ranges::any_of(
            figures, [](const Figure& figure) { return figure.kind == Figure::number && figure.snr < useless_snr; }))
      plan.report.warnings.push_back(
          fmt::format("under {} dB the result is likely useless, and no layer was found to blame; try another backend",
                      useless_snr));
  }
  plan.report.seconds = watch.seconds();
  return plan;
}

}  // namespace ptec::inline compiler
