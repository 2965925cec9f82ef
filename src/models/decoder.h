#pragma once

#include "models/blocks/blocks.h"

namespace ptec::inline models {

struct DecoderOptions {
  int64_t context = 0;       // How many tokens the KV cache holds. 0 is 2048, or the model's limit if that is less.
  int64_t chunk = 0;         // The most tokens in one call. 0 is 128, or the context if that is less.
  bool fixed_chunk = false;  // A call takes just that many.
  bool all_logits = false;
};

// With the defaults in place of each 0. Refuses sizes that the model cannot have.
DecoderOptions with_defaults(DecoderOptions options, const checkpoint::Config& config);
// How many tokens a call has, and a few of them for an example.
Size token_count(const DecoderOptions& settled);
Tensor example_tokens(const DecoderOptions& settled, int64_t vocabulary);

// From the embeddings `x` of tokens from the position `start` on, through every layer, to the logits. The embedding's
// `table` is for a head that is tied to it.
Value decode_embeddings(DecoderContext& decoder, Value x, Value start, Value table, bool all_logits);

// forward(tokens i64[1, n], input_pos i64[1]) in f32, with its KV cache as state. input_pos is the first token's
// position. The logits are the last token's, [1, vocabulary], or with `all_logits` [1, n, vocabulary].
Method import_decoder(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& options);

}  // namespace ptec::inline models
