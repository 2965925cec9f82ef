#pragma once

#include "ir/method.h"
#include "runtime/array.h"

namespace ptec::inline verification {

// The detections of one call, matched by their boxes. In a program that rounds, their order and number may differ.
struct MatchedDetections {
  std::vector<bool> covers;  // For each output: whether its rows are the model's own selection.
  int64_t kept = 0, lost = 0, invented = 0;
};
// Nothing unless the model selects boxes.
std::optional<MatchedDetections> match_detections(const Graph& reference, const Arrays& actual, const Arrays& expected);

}  // namespace ptec::inline verification
