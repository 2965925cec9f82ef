#pragma once

#include "formats/checkpoint/checkpoint.h"
#include "ir/method.h"

namespace ptec::inline models {

struct DecoderOptions {
  int64_t context = 0;       // How many tokens the KV cache holds. 0 is 2048, or the model's limit if that is less.
  int64_t chunk = 0;         // The most tokens in one call. 0 is 128, or the context if that is less.
  bool fixed_chunk = false;  // A call takes just that many.
  bool all_logits = false;
};

// forward(tokens i64[1, n], input_pos i64[1]) in f32, with its KV cache as state. input_pos is the first token's
// position. The logits are the last token's, [1, vocabulary], or with `all_logits` [1, n, vocabulary].
Method import_decoder(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& options);

}  // namespace ptec::inline models
