#include "compiler/judging.h"

#include <cmath>

#include "runtime/ports.h"

namespace ptec::inline compiler {
namespace {

constexpr size_t most_samples_listed = 20;

}  // namespace

TaskOptions task_options(const Method& method, const QuantizeOptions& given) {
  TaskOptions options{given.task, given.score_threshold};
  for (const Port* port : tensor_ports(method.outputs)) options.output_names.push_back(port->updates ? "" : port->name);
  for (const auto& [name, metric] : given.metrics) {
    const auto tally = [&method, name = name, metric = metric](const Tensors& exact, const Tensors& quantized) {
      const double score = metric(output_arrays(method, exact), output_arrays(method, quantized));
      if (std::isnan(score))
        throw Error("the metric {} gave NaN", name).help("have it return a number for every sample");
      return Tally{score, 1};
    };
    options.own.push_back({name, "", tally});
  }
  return options;
}

HeldOut all_for_evaluation(const Graph& graph, const Samples& samples, std::vector<std::string>& warnings) {
  HeldOut all{affordable(graph, samples, samples.count)};
  if (all.calls.count < samples.count)
    warnings.push_back(
        fmt::format("only the first {} of the {} samples to evaluate on were used, as their outputs fill 1 GB",
                    all.calls.count, samples.count));
  return all;
}

std::vector<QuantizationReport::Output> named_figures(const Method& method, const Figures& figures,
                                                      bool are_detections) {
  const std::vector<const Port*> ports = tensor_ports(method.outputs);
  std::vector<QuantizationReport::Output> outputs;
  for (const Figure& figure : figures) {
    const bool is_whole = figure.part.empty();
    (is_whole ? outputs : outputs.back().parts)
        .push_back({.name = is_whole ? ports[figure.output]->name : figure.part,
                    .snr = figure.snr,
                    .is_selection = figure.kind == Figure::ordered && (are_detections || figure.snr == -INFINITY)});
  }
  return outputs;
}

void add_evaluation(QuantizationReport& report, const Method& method, const Evaluation& evaluation) {
  const auto whole = [](double count) { return static_cast<uint64_t>(count); };
  report.measured_samples = evaluation.samples.size();
  report.outputs = named_figures(method, evaluation.figures, evaluation.tally("kept") != nullptr);
  for (const auto& [name, output, tally] : evaluation.task)
    report.task_figures.push_back({name, output, tally.mean(), whole(tally.count)});
  if (const Tally *kept = evaluation.tally("kept"), *genuine = evaluation.tally("precision"); kept && genuine)
    report.detections = {whole(kept->sum), whole(kept->count - kept->sum), whole(genuine->count - genuine->sum)};
  for (const Evaluation::Sample& sample : evaluation.samples)
    if (report.worst_samples.size() < most_samples_listed)
      report.worst_samples.push_back({sample.name, sample.snr, sample.task});
}

}  // namespace ptec::inline compiler
