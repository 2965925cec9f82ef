#pragma once

#include "ops/quantize.h"
#include "quant/feedback.h"
#include "quant/rules.h"

namespace ptec {

// Rounds a weight, a row at a time, with symmetric scales for each row or group.
class RowRounder {
 public:
  struct Options {
    Precision precision;
    GroupScales group_scales;
    const ErrorFeedback* feedback = nullptr;
    bool altered = false;  // Whether the rows to come are other than the weight's own.
  };
  RowRounder(const Constant& weight, const Options& options);

  // Rounds row `index`, with levels that go at least as far as `reach`. The values that they stand for go to `rounded`,
  // unless it is null. Threads may do different rows at once.
  void round(int64_t index, std::span<const float> row, float reach, float* rounded);
  // If the integers follow from the weight and the scales alone, they are a recipe, and take no memory.
  Constant finish();

 private:
  Constant weight_;
  std::optional<Tensor> integers_;
  Encoding encoding_;
  int64_t group_;
  std::optional<GroupScales> group_scales_;  // Unless a row is one group.
  std::vector<float> importance_;
  const ErrorFeedback* feedback_;
};

}  // namespace ptec
