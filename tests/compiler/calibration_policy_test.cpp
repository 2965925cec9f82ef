#include "compiler/calibration_policy.h"

#include <gtest/gtest.h>

namespace ptec {
namespace {

TEST(CalibrationPolicy, AnExportIsRunOnItsSamplesOrElseItsExample) {
  for (const CalibrationFacts facts : {CalibrationFacts{.has_samples = true}, CalibrationFacts{.has_example = true}}) {
    const CalibrationPolicy policy = calibration_policy(facts);
    EXPECT_TRUE(policy.possible && policy.calibrates && policy.measures);
  }
  EXPECT_FALSE(calibration_policy({}).possible);
}

TEST(CalibrationPolicy, ADecoderIsNotFittedToMadeUpTokens) {
  const CalibrationPolicy policy = calibration_policy({.has_example = true, .is_decoder = true, .weights = 1000});
  EXPECT_TRUE(policy.possible && policy.measures);
  EXPECT_FALSE(policy.calibrates);
}

TEST(CalibrationPolicy, ALargeDecoderIsRunOnlyForAReason) {
  const CalibrationFacts large{.has_example = true, .is_decoder = true, .weights = 1'000'000'000};
  EXPECT_FALSE(calibration_policy(large).measures);
  for (bool CalibrationFacts::* reason : {&CalibrationFacts::has_samples, &CalibrationFacts::needs_ranges,
                                          &CalibrationFacts::has_target, &CalibrationFacts::saves_statistics}) {
    CalibrationFacts facts = large;
    facts.*reason = true;
    EXPECT_TRUE(calibration_policy(facts).calibrates && calibration_policy(facts).measures);
  }
}

TEST(CalibrationPolicy, ADecoderWritesItsOwnTextUnlessItIsHuge) {
  CalibrationFacts facts{.is_decoder = true, .weights = 1'000'000'000, .may_write_text = true};
  const CalibrationPolicy policy = calibration_policy(facts);
  EXPECT_TRUE(policy.possible && policy.writes_text);
  EXPECT_FALSE(policy.calibrates || policy.measures);
  facts.weights *= 8;
  EXPECT_FALSE(calibration_policy(facts).writes_text);
}

}  // namespace
}  // namespace ptec
