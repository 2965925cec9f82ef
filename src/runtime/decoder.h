#pragma once

#include "ir/method.h"

namespace ptec::inline runtime {

// How a language model with a KV cache is called: forward(tokens i64 [1, n], positions i64) gives logits.
struct Decoder {
  int64_t context;     // How many positions its cache holds.
  int64_t chunk;       // The most tokens in one call.
  bool fixed_chunk;    // It takes just that many.
  bool start_only;     // Positions is [1], the first token's, rather than [n].
  int64_t vocabulary;  // Logits are [1, n, vocabulary], or only the last position's: [1, 1, ...] or [1, ...].
  bool all_logits;
};

// Nothing unless its importer gave its ports those roles.
std::optional<Decoder> decoder_of(const Method& method);
// Refuses the lack of one.
Decoder require_decoder(const std::optional<Decoder>& decoder);
}  // namespace ptec::inline runtime
