// A layer's weights, laid out for the kernels. They are worked out once, a few rows at a time, and never change.
#pragma once

#include "engine/step.h"

namespace ptec::inline engine {

struct PackedWeights {
  // `weight` has a row for each output. The outputs fall into `groups` matrices.
  static std::shared_ptr<const PackedWeights> of(Value weight, kernels::Algorithm algorithm, int64_t groups,
                                                 Planner& planner);

  kernels::Weights weights;
  std::shared_ptr<std::byte> memory;  // It owns weights.data.
};

// The integers behind a weight, if they are i8 with no zero points, and have scales for whole rows or groups within
// them.
const Constant* symmetric_source(const Constant& weight);
// The scale of each row, if the weight is symmetric i8 with nothing finer than that.
std::optional<std::vector<float>> row_scales(const Constant& weight);

}  // namespace ptec::inline engine
