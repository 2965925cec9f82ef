#pragma once

#include "api/compile.h"
#include "ir/method.h"

namespace ptec {

// How a language model with a cache is called: forward(tokens i64 [1, n], positions i64) gives logits.
struct Decoder {
  int64_t context;     // How many positions its cache holds.
  int64_t chunk;       // The most tokens in one call.
  bool fixed_chunk;    // It takes just that many.
  bool start_only;     // Positions is [1], the first token's, rather than [n].
  int64_t vocabulary;  // Logits are [1, n, vocabulary], or only the last position's: [1, 1, ...] or [1, ...].
  bool all_logits;
};

// Nothing if the method has another form.
std::optional<Decoder> as_decoder(const Method& method);
// Refuses the lack of one.
Decoder require_decoder(const std::optional<Decoder>& decoder);
// The methods from which ExecuTorch's text runner learns how to call it. None if it is no decoder that the runner
// takes.
std::vector<ConstantMethod> runner_metadata(const Method& method);

}  // namespace ptec
