#include "verify/detections.h"

#include "quant/figures.h"
#include "quant/tasks/tasks.h"
#include "runtime/ports.h"

namespace ptec::inline verification {

std::optional<MatchedDetections> match_detections(const Graph& reference, const Arrays& actual,
                                                  const Arrays& expected) {
  const std::vector<Figure::Kind> kinds = kinds_of(reference, reference.outputs());
  if (kinds.size() != expected.size()) return std::nullopt;
  MatchedDetections matched;
  std::vector<ModelOutput> selections;
  Tensors wanted, got;
  for (size_t k = 0; k < expected.size(); ++k) {
    wanted.push_back(tensor_of(expected[k]));
    got.push_back(tensor_of(actual[k]));
    if (got[k].rank() != wanted[k].rank()) return std::nullopt;
    matched.covers.push_back(kinds[k] == Figure::ordered);
    if (matched.covers[k]) selections.push_back({k, expected[k].name, true, {wanted[k]}});
  }
  const std::vector<TaskMetric> metrics = detection_metrics(selections, /*asked=*/false, /*score_threshold=*/0);
  if (metrics.empty()) return std::nullopt;
  const Tally kept = metrics[0].tally(wanted, got), genuine = metrics[1].tally(wanted, got);
  matched.kept = static_cast<int64_t>(kept.sum);
  matched.lost = static_cast<int64_t>(kept.count - kept.sum);
  matched.invented = static_cast<int64_t>(genuine.count - genuine.sum);
  return matched;
}

}  // namespace ptec::inline verification
