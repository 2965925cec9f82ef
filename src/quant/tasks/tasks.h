// Figures that say whether a model still does its job. The float model's answers stand for labels.
#pragma once

#include <functional>
#include <optional>

#include "ir/tensor.h"

namespace ptec::inline quant {

// How many things agree, or the sum of their scores, and how many there are.
struct Tally {
  double sum = 0, count = 0;

  void add(double score) {
    sum += score;
    ++count;
  }
  // With nothing to get wrong, all is right.
  double mean() const { return count > 0 ? sum / count : 1; }
};

struct TaskMetric {
  std::string name;    // For --target.
  std::string output;  // Empty if it is of several.
  // For one sample's outputs.
  std::function<Tally(const Tensors& exact, const Tensors& quantized)> tally;
};

struct TaskOptions {
  std::string task;  // One of task_names(). Empty goes by the outputs.
  std::optional<double> score_threshold;
  std::vector<std::string> output_names;  // An empty one is for an output that is no answer, such as a cache.
  std::vector<TaskMetric> own;            // The user's.
};

std::vector<std::string> task_names();

// One output of the float model, over all the samples.
struct ModelOutput {
  size_t index = 0;
  std::string name;
  bool is_selected = false;  // Whether the model has picked or ranked its rows.
  Tensors samples;

  const Tensor& first() const { return samples.front(); }
  // Whether its name has one of the words, in either case.
  bool is_called(std::initializer_list<std::string_view> words) const;
  bool lies_in_unit_interval() const;
};

// Refuses a task that was asked for, and that no output fits.
std::vector<TaskMetric> task_metrics(const std::vector<ModelOutput>& outputs, const TaskOptions& options);

// For each task, nothing if the outputs do not fit it. Unless it was `asked` for, they must also look like it.
std::vector<TaskMetric> classification_metrics(const ModelOutput& output, bool asked);
std::vector<TaskMetric> embedding_metrics(const ModelOutput& output, bool asked);
std::vector<TaskMetric> segmentation_metrics(const ModelOutput& output, bool asked);
std::vector<TaskMetric> detection_metrics(const std::vector<ModelOutput>& outputs, bool asked,
                                          std::optional<double> score_threshold);

}  // namespace ptec::inline quant
