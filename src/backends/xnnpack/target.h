// XNNPACK as the backend that the user has chosen, which tunes the graph for a kind of CPU.
#pragma once

#include "backends/target.h"
#include "backends/xnnpack/cost.h"

namespace ptec::xnnpack {

class TunedTarget : public Target {
 public:
  explicit TunedTarget(const TargetOptions& options);
  TunedTarget(const TunedTarget&) = delete;
  TunedTarget& operator=(const TunedTarget&) = delete;

  const Backend& backend() const override { return backend_; }
  void add_passes(Pipeline& pipeline) const override;

 private:
  const CostModel& model_;
  double weight_budget_;
  EncodingRules rules_;
  Backend backend_;
};

}  // namespace ptec::xnnpack
