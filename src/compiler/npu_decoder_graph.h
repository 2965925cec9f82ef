// A decoder with state, rewritten as a function of its caches.
#pragma once

#include "runtime/decoder.h"

namespace ptec::inline compiler {

// Both graphs take any number of tokens, so that one calibration serves every size.
struct SplitDecoder {
  // (position i64[1], count i64[1]) -> masks, rotary tables and all else that needs no token.
  Body preamble = std::make_shared<Graph>();
  // (tokens, caches..., what the preamble gives) -> (each token's logits, what is new in each cache...).
  Method stack;
  std::string length;  // The symbol for the number of tokens.
  size_t caches = 0;   // Two for each layer: keys [1, heads, width, context], then values [1, heads, context, width].
};
inline int64_t position_axis(size_t cache) { return cache % 2 == 0 ? 3 : 2; }

// The method is simplified, and gives the logits of every position. Refuses state other than plain caches.
SplitDecoder split_decoder(const Method& method, const Decoder& decoder);

// The op with its sizes worked out.
Op at_sizes(const Op& op, const Bindings& sizes);

// (tokens i64[1, length], position, count, caches...) -> (logits, what is new in each cache...). A cache that the stack
// rounds is passed as integers. Without `all_logits`, they are those of token count - 1.
Method join_decoder(const SplitDecoder& split, int64_t length, bool all_logits);

}  // namespace ptec::inline compiler
