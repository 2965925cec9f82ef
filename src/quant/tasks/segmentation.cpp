// Mask overlap: intersection over union, as a mean over the classes that either model finds in a sample.
#include <map>

#include "quant/tasks/tasks.h"

namespace ptec::inline quant {
namespace {

// `scores` is [batch, classes, height, width]. One class is told from the background by `threshold`.
Ints pixel_labels(const Tensor& scores, double threshold) {
  if (!is_float(scores.dtype())) return scores.values<int64_t>();
  const std::vector<float> values = scores.values<float>();
  const int64_t pixels = scores.size(-2) * scores.size(-1), classes = scores.rank() == 4 ? scores.size(1) : 1;
  Ints labels;
  for (int64_t image = 0; image < std::ssize(values); image += classes * pixels)
    for (int64_t at = image; at < image + pixels; ++at) {
      int64_t best = 0;
      for (int64_t label = 1; label < classes; ++label)
        if (values[at + label * pixels] > values[at + best * pixels]) best = label;
      labels.push_back(classes == 1 ? values[at] > threshold : best);
    }
  return labels;
}

Tally mask_overlap(const Ints& exact, const Ints& quantized) {
  if (exact.size() != quantized.size()) return {0, 1};
  std::map<int64_t, Tally> by_label;
  for (size_t k = 0; k < exact.size(); ++k) {
    by_label[exact[k]].add(exact[k] == quantized[k]);
    if (exact[k] != quantized[k]) by_label[quantized[k]].add(0);
  }
  Tally classes;
  for (const auto& [label, overlap] : by_label) classes.add(overlap.mean());
  return {classes.mean(), 1};
}

}  // namespace

std::vector<TaskMetric> segmentation_metrics(const ModelOutput& output, bool asked) {
  constexpr int64_t smallest_side = 32, most_classes = 200;
  const Tensor& first = output.first();
  if (first.rank() < 2 || first.rank() > 4) return {};
  const bool is_map = first.rank() == 4 && std::min(first.size(2), first.size(3)) >= smallest_side;
  // Three channels are a picture's, and one is as likely a depth.
  const bool has_classes = is_map && first.size(1) != 1 && first.size(1) != 3 && first.size(1) <= most_classes;
  const bool is_named =
      (first.rank() > 2 && output.is_called({"mask", "seg"})) || (first.rank() == 4 && output.is_called({"logit"}));
  if (!asked && !is_named && (!has_classes || output.is_called({"feature", "hidden"}))) return {};
  const double threshold = output.lies_in_unit_interval() ? 0.5 : 0;
  const auto tally = [index = output.index, threshold](const Tensors& exact, const Tensors& quantized) {
    return mask_overlap(pixel_labels(exact[index], threshold), pixel_labels(quantized[index], threshold));
  };
  return {{"iou", output.name, tally}};
}

}  // namespace ptec::inline quant
