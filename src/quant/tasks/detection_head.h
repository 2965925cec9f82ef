// Reads detections from the outputs of the kinds of detector that people ship.
#pragma once

#include <array>

#include "quant/tasks/tasks.h"

namespace ptec::inline quant {

struct Detection {
  int64_t image = 0, label = 0;
  double score = 0;
  std::array<double, 4> corners{};  // Left, top, right, bottom.
};

struct DetectionHead {
  // Some columns of an output that has a row for each candidate.
  struct Columns {
    size_t output = 0;
    int64_t first = 0, count = 1;
  };
  enum class Scores : uint8_t { probabilities, sigmoid, softmax_with_background };

  Columns boxes, scores;
  std::optional<Columns> labels, objectness;
  Scores scoring = Scores::probabilities;
  bool transposed = false;  // The candidates run along the last axis.
  bool centred = false;     // A box is its centre and its sides.
  bool is_grid = false;     // Each object is found many times, and the app is to suppress the others.
  bool is_final = false;    // The model has applied its own threshold.

  // Nothing if the outputs are no detector's.
  static std::optional<DetectionHead> find(const std::vector<ModelOutput>& outputs, bool asked);
  // Each candidate, with its best class.
  std::vector<Detection> read(const Tensors& outputs) const;
};

}  // namespace ptec::inline quant
