#include "compiler/calibration_policy.h"

namespace ptec::inline compiler {
namespace {

// Running a decoder with more weights than this takes far more time and memory than quantizing them.
constexpr int64_t most_weights_to_run = 10'000'000;
// To write its own text a model is held in memory, in 8 bits, which a laptop has room for up to here.
constexpr int64_t most_weights_to_write = 5'000'000'000;

}  // namespace

CalibrationPolicy calibration_policy(const CalibrationFacts& facts) {
  const bool optional =
      facts.is_decoder && !facts.has_samples && !facts.needs_ranges && !facts.has_target && !facts.saves_statistics;
  const bool wants_figures = facts.wants_figures || facts.has_target;
  if (facts.may_write_text && facts.weights <= most_weights_to_write)
    return {.calibrates = facts.has_samples || facts.needs_ranges || facts.saves_statistics,
            .measures = wants_figures && (!optional || facts.weights <= most_weights_to_run),
            .writes_text = true};
  if (!optional) return {.possible = facts.has_samples || facts.has_example, .measures = wants_figures};
  // A few real tokens help a little.
  return {.calibrates = facts.has_example && facts.example_is_real && !facts.is_4_bit_dynamic,
          .measures = wants_figures && facts.has_example && facts.weights <= most_weights_to_run};
}

}  // namespace ptec::inline compiler
