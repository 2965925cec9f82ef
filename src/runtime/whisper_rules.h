// Whisper's special tokens, and which tokens may come next.
#pragma once

#include <optional>
#include <span>

#include "ir/method.h"

namespace ptec::inline runtime {

struct WhisperRules {
  // From the constants of `text_decoder`. Refuses another kind of model, and tokens outside the vocabulary.
  WhisperRules(const Method& decoder, int64_t vocabulary);

  bool is_text(int64_t token) const { return token < end; }
  bool is_timestamp(int64_t token) const { return token > no_timestamps; }
  int64_t first_timestamp() const { return no_timestamps + 1; }
  int64_t no_speech() const { return no_timestamps - 1; }
  // Gives -inf to whatever may not follow `written`, which is the tokens after the prompt.
  void suppress(std::span<float> logits, const Ints& written, bool timestamps) const;

  int64_t start, end, no_timestamps, context;
  Ints languages;  // Empty if it knows only English. It then has no tokens for tasks either.
  int64_t transcribe = 0, translate = 0;

 private:
  void order_timestamps(std::span<float> logits, const Ints& written) const;

  Ints suppressed_, suppressed_first_;
  int64_t latest_first_timestamp_;
};

// The logarithm of the sum of the exponentials.
double log_sum_exp(std::span<const float> logits);

}  // namespace ptec::inline runtime
