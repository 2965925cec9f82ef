#pragma once

#include "ops/quantize.h"
#include "quant/rules.h"
#include "quant/scales.h"

namespace ptec::inline quant {

// A choice of levels other than the nearest. Several threads use it at once.
class WeightRounding {
 public:
  virtual ~WeightRounding() = default;

  // How much each column's squared error counts in the search for scales.
  virtual const std::vector<float>& importance() const = 0;
  // Moves each weight so that its nearest level is the one to take. Each `group` of weights has one of `scales`.
  virtual void adjust(std::span<float> rows, std::span<const float> scales, int64_t group, Levels levels) const = 0;
};

// Quantizes a weight, a few rows at a time, with symmetric scales for each row or group.
class RowQuantizer {
 public:
  struct Options {
    Precision precision;
    GroupScales group_scales;
    const WeightRounding* rounding = nullptr;
    bool rescaled = false;  // Whether the rows to come are other than the weight's own.
  };
  RowQuantizer(const Constant& weight, const Options& options);

  // Quantizes the rows from `first` on, each with levels that go at least as far as its one of `reaches`. The values
  // that they stand for go to `restored`, unless it is null. Threads may do different rows at once.
  void quantize(int64_t first, std::span<const float> rows, std::span<const float> reaches, float* restored);
  // If the integers follow from the weight and the scales alone, they are a recipe, and take no memory.
  Constant finish();

 private:
  Levels levels() const { return {static_cast<float>(encoding_.min), static_cast<float>(encoding_.max)}; }
  void choose_scales(std::span<const float> row, float reach, std::span<float> scales) const;

  Constant weight_;
  std::optional<Tensor> integers_;
  Encoding encoding_;
  int64_t group_;
  std::optional<GroupScales> group_scales_;  // Unless a row is one group.
  std::vector<float> importance_;
  const WeightRounding* rounding_;
};

}  // namespace ptec::inline quant
