#include "quant/tasks/tasks.h"

#include <algorithm>
#include <cctype>

namespace ptec::inline quant {
namespace {

constexpr std::pair<std::string_view, std::vector<TaskMetric> (*)(const ModelOutput&, bool)> tasks_of_one_output[] = {
    {"classification", classification_metrics},
    {"embedding", embedding_metrics},
    {"segmentation", segmentation_metrics},
};

constexpr std::string_view built_in_names[] = {"top1", "top5", "cosine", "iou", "kept", "precision", "words"};

std::vector<TaskMetric> built_in_metrics(const std::vector<ModelOutput>& outputs, const TaskOptions& options) {
  const bool asked = !options.task.empty();
  std::vector<TaskMetric> metrics;
  if (!asked || options.task == "detection") metrics = detection_metrics(outputs, asked, options.score_threshold);
  if (!metrics.empty()) return metrics;
  for (const auto& [task, metrics_of] : tasks_of_one_output) {
    if (asked && task != options.task) continue;
    // A model's answer comes ahead of whatever else it returns, so the first output that fits is the one.
    for (const ModelOutput& output : outputs) {
      const std::vector<TaskMetric> found = metrics_of(output, asked);
      metrics.insert(metrics.end(), found.begin(), found.end());
      if (!found.empty()) break;
    }
  }
  return metrics;
}

}  // namespace

bool ModelOutput::is_called(std::initializer_list<std::string_view> words) const {
  std::string lower = name;
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return std::ranges::any_of(words, [&](std::string_view word) { return lower.find(word) != lower.npos; });
}

bool ModelOutput::lies_in_unit_interval() const {
  return std::ranges::all_of(samples, [](const Tensor& sample) {
    return std::ranges::all_of(sample.values<float>(), [](float x) { return x >= 0 && x <= 1; });
  });
}

std::vector<std::string> task_names() { return {"classification", "embedding", "detection", "segmentation", "none"}; }

std::vector<TaskMetric> task_metrics(const std::vector<ModelOutput>& outputs, const TaskOptions& options) {
  if (!options.task.empty() && std::ranges::count(task_names(), options.task) == 0)
    throw Error("there is no task called {}", options.task).help("choose one of {}", join(task_names()));
  if (const double threshold = options.score_threshold.value_or(0); !(threshold >= 0 && threshold < 1))
    throw Error("no score is over a threshold of {}", threshold).help("give a probability, such as 0.25");
  std::vector<TaskMetric> metrics = built_in_metrics(outputs, options);
  if (metrics.empty() && !options.task.empty() && options.task != "none") {
    Error error("no output has the sizes that {} gives", options.task);
    for (const ModelOutput& output : outputs)
      error.notes.push_back(
          fmt::format("{} is {}[{}]", output.name, output.first().dtype(), join(output.first().sizes(), ",")));
    throw std::move(error).help("leave --task out, or in Python give a function of your own in metrics");
  }
  for (const TaskMetric& own : options.own) {
    if (std::ranges::count(built_in_names, own.name) > 0)
      throw Error("the metric {} has the name of one of ptec's own figures", own.name).help("call it something else");
    metrics.push_back(own);
  }
  return metrics;
}

}  // namespace ptec::inline quant
