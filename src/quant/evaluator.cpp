#include "quant/evaluator.h"

#include <algorithm>

#include "quant/npu/model.h"
#include "quant/npu/placing.h"

namespace ptec::inline quant {
namespace {

std::vector<ModelOutput> answers_of(const Reference& reference, const std::vector<std::string>& names) {
  std::vector<ModelOutput> answers;
  for (size_t k = 0; k < names.size(); ++k) {
    if (names[k].empty()) continue;
    ModelOutput& answer = answers.emplace_back(ModelOutput{k, names[k], reference.kind(k) == Figure::ordered});
    for (const Tensors& outputs : reference.outputs()) answer.samples.push_back(outputs[k]);
  }
  return answers;
}

}  // namespace

const Tally* Evaluation::tally(std::string_view name) const {
  const auto found = std::ranges::find(task, name, &TaskFigure::name);
  return found == task.end() ? nullptr : &found->tally;
}

Evaluator::Evaluator(const Graph& exact, HeldOut samples, const TaskOptions& task, std::optional<NpuArithmetic> npu,
                     bool wary)
    : samples_(std::move(samples)),
      reference_(exact, samples_.scored(), scored_outputs(exact)),
      metrics_(task_metrics(answers_of(reference_, task.output_names), task)),
      npu_(std::move(npu)),
      wary_(wary) {}

std::vector<Tensors> Evaluator::scored_outputs(const Graph& graph) const {
  std::vector<Tensors> outputs = run_samples(graph, samples_.calls, samples_.calls.count);
  outputs.erase(outputs.begin(), outputs.begin() + static_cast<int64_t>(samples_.warm_up));
  return outputs;
}

Evaluation Evaluator::evaluate(const Graph& quantized) const {
  const std::vector<Tensors> results = npu_ ? scored_outputs(*as_on_npu(quantized, *npu_)) : scored_outputs(quantized);
  Evaluation all{.figures = reference_.figures(results)};
  if (npu_ && wary_ && samples_.warm_up == 0)
    all.figures = figures_on_npu(quantized, *npu_, reference_, samples_.calls, samples_.calls.count, wary_);
  for (const TaskMetric& metric : metrics_) all.task.push_back({metric.name, metric.output});
  for (size_t k = 0; k < results.size(); ++k) {
    const size_t call = samples_.warm_up + k;
    const Figures alone = reference_.figures(std::span(results).subspan(k, 1), k);
    Evaluation::Sample sample{call, samples_.calls.name(call), worst_snr(alone, Figure::number)};
    for (size_t m = 0; m < metrics_.size(); ++m) {
      const Tally tally = metrics_[m].tally(reference_.outputs()[k], results[k]);
      all.task[m].tally.sum += tally.sum;
      all.task[m].tally.count += tally.count;
      sample.task.push_back(tally.mean());
    }
    all.samples.push_back(std::move(sample));
  }
  std::ranges::stable_sort(all.samples, {},
                           [](const Evaluation::Sample& each) { return std::tie(each.task, each.snr); });
  return all;
}

}  // namespace ptec::inline quant
