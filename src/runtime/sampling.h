#pragma once

#include <cstdint>

namespace ptec::inline runtime {

// They apply in this order. The same logits and seed give the same tokens on every platform.
struct Sampling {
  double temperature = 0;  // 0 always takes the likeliest token.
  int64_t top_k = 0;       // Keep only this many of the likeliest. 0 keeps all.
  double top_p = 1;        // Keep only the fewest of the likeliest that have this share of the probability.
  uint64_t seed = 0;
};

}  // namespace ptec::inline runtime
