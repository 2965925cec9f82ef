#pragma once

#include <span>
#include <vector>

#include "runtime/sampling.h"

namespace ptec::inline runtime {

// Chooses tokens from logits. Of equal logits, the lower token counts as the likelier.
class Sampler {
 public:
  // Refuses settings that are out of range.
  explicit Sampler(const Sampling& settings);
  // Refuses logits with a NaN, or whose largest is not finite.
  int64_t pick(std::span<const float> logits);

 private:
  struct Candidate {
    float logit;
    uint32_t token;
    uint64_t weight;  // An integer, so that no sum depends on its order.
  };
  static bool likelier(const Candidate& a, const Candidate& b);
  void gather(std::span<const float> logits, float least);
  void keep_nucleus(uint64_t mass);
  uint64_t random_below(uint64_t limit);

  Sampling settings_;
  uint64_t state_;
  std::vector<Candidate> candidates_;  // In order of token.
};

}  // namespace ptec::inline runtime
