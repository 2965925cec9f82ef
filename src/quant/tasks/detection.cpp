// Detections kept, lost and invented.
#include <algorithm>
#include <cmath>

#include "quant/tasks/detection_head.h"

namespace ptec::inline quant {
namespace {

constexpr double default_score_threshold = 0.5;
// The intersection over union from which two boxes are of one object.
constexpr double least_overlap = 0.5;
// Of a sample's best. It keeps an untrained head, which finds something everywhere, from taking minutes.
constexpr size_t most_detections = 3000;

double area(const std::array<double, 4>& box) {
  return std::max(box[2] - box[0], 0.0) * std::max(box[3] - box[1], 0.0);
}

double box_overlap(const Detection& a, const Detection& b) {
  if (a.image != b.image || a.label != b.label) return 0;
  const double shared = area({std::max(a.corners[0], b.corners[0]), std::max(a.corners[1], b.corners[1]),
                              std::min(a.corners[2], b.corners[2]), std::min(a.corners[3], b.corners[3])});
  return shared > 0 ? shared / (area(a.corners) + area(b.corners) - shared) : 0;
}

// What an app would show, the surest first.
std::vector<Detection> shown_detections(const DetectionHead& head, const Tensors& outputs, double threshold) {
  std::vector<Detection> found = head.read(outputs), shown;
  std::erase_if(found, [&](const Detection& each) { return !(each.score > threshold && area(each.corners) > 0); });
  std::ranges::stable_sort(found, std::greater<>(), &Detection::score);
  for (const Detection& each : std::span(found).first(std::min(found.size(), most_detections))) {
    const auto suppresses = [&](const Detection& surer) { return box_overlap(surer, each) > least_overlap; };
    if (!head.is_grid || std::ranges::none_of(shown, suppresses)) shown.push_back(each);
  }
  return shown;
}

// Each of the float model's takes the free one that it overlaps most.
double count_kept(const std::vector<Detection>& exact, std::vector<Detection> free) {
  double kept = 0;
  for (const Detection& wanted : exact) {
    const auto overlap = [&](const Detection& other) { return box_overlap(wanted, other); };
    const auto best = std::ranges::max_element(free, {}, overlap);
    if (best == free.end() || !(overlap(*best) >= least_overlap)) continue;
    free.erase(best);
    ++kept;
  }
  return kept;
}

}  // namespace

std::vector<TaskMetric> detection_metrics(const std::vector<ModelOutput>& outputs, bool asked,
                                          std::optional<double> score_threshold) {
  const std::optional<DetectionHead> head = DetectionHead::find(outputs, asked);
  if (!head) return {};
  const double threshold = score_threshold.value_or(head->is_final ? 0 : default_score_threshold);
  const auto share_of = [&](bool quantized_ones) {
    return [head = *head, threshold, quantized_ones](const Tensors& exact, const Tensors& quantized) {
      const std::vector<Detection> wanted = shown_detections(head, exact, threshold);
      const std::vector<Detection> got = shown_detections(head, quantized, threshold);
      return Tally{count_kept(wanted, got), static_cast<double>((quantized_ones ? got : wanted).size())};
    };
  };
  return {{"kept", "", share_of(false)}, {"precision", "", share_of(true)}};
}

}  // namespace ptec::inline quant
