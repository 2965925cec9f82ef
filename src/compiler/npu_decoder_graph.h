// A decoder with state, rewritten as a function of its caches, in the form that Qualcomm's runner calls.
#pragma once

#include "runtime/decoder.h"

namespace ptec::inline compiler {

// The graphs take any number of tokens, after a past of any length, so that one calibration serves both methods. The
// first two run on the CPU.
struct SplitDecoder {
  // (tokens i64[1, n]) -> their embeddings, or the tokens themselves if they are for more than one table.
  Body lookup = std::make_shared<Graph>();
  // (first position i64[1], the host's mask) -> masks, rotary tables and all else that needs no token.
  Body preamble = std::make_shared<Graph>();
  // (what those two give, with the caches between) -> (each token's logits, what is new in each cache...).
  Method stack;
  std::string length;  // The symbol for the number of tokens.
  // Every layer's keys [1, heads, width, past], and then every layer's values [1, heads, past, width].
  size_t caches = 0;

  Bindings sizes(int64_t tokens, int64_t past) const;
  int64_t position_axis(size_t cache) const { return cache < caches / 2 ? 3 : 2; }
};

// The result of the one table that the decoder looks its tokens up in. Null if they have any other use.
Value token_embeddings(const Graph& decoder);

// The method is simplified, and gives the logits of every position. Refuses state other than plain caches.
SplitDecoder split_decoder(const Method& method, const Decoder& decoder);

}  // namespace ptec::inline compiler
