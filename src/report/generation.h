#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ptec::inline report {

struct Generation {
  enum class End : uint8_t { cancelled, stop_token, max_tokens, context };
  std::vector<int64_t> tokens;  // The new ones, without the stop token.
  End end = End::cancelled;     // Which it also is while more may come.
  int64_t prompt_tokens = 0;
  int64_t reused_tokens = 0;  // Those of the prompt that the cache already held.
  int64_t decode_steps = 0;   // The calls after the prompt, whose last one gives the first new token.
  double prefill_seconds = 0, decode_seconds = 0;

  std::string json() const;
};
// Its name, such as "stop_token".
std::string to_string(Generation::End end);

}  // namespace ptec::inline report
