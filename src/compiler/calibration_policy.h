#pragma once

#include <cstdint>

namespace ptec::inline compiler {

struct CalibrationFacts {
  bool has_samples = false;
  bool has_example = false;
  bool example_is_real = false;  // An export's is the user's own. A checkpoint's is made up.
  bool is_decoder = false;       // Or any other method of a checkpoint.
  int64_t weights = 0;
  bool needs_ranges = false;  // Some layer's activations have fixed ones, and no file of statistics gives them.
  bool has_target = false;    // An SNR to reach, or a size to fill.
  bool saves_statistics = false;
  bool is_4_bit_dynamic = false;  // The scheme of models that are too large to run lightly.
  bool wants_figures = true;
  bool may_write_text = false;  // It is a decoder that can, and nothing that the user has given rules it out.
};

struct CalibrationPolicy {
  bool possible = true;  // If not, the user has to give samples.
  bool calibrates = true, measures = true;
  bool writes_text = false;  // Besides the samples, or in place of the example.
};

// Whether quantizing runs the model to calibrate it, and to measure the cost. Only a decoder that is given no samples
// can do without.
CalibrationPolicy calibration_policy(const CalibrationFacts& facts);

}  // namespace ptec::inline compiler
