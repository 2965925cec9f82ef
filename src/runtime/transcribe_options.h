#pragma once

#include <functional>

#include "report/transcript.h"

namespace ptec::inline runtime {

// The text of some tokens, with the special ones spelled out, as in "<|en|>". It is the checkpoint's tokenizer's.
using Speller = std::function<std::string(const std::vector<int64_t>& tokens)>;

struct TranscribeOptions {
  std::string language;    // A code, such as "en". Empty detects it in the first window that has speech.
  bool translate = false;  // Into English.
  // Without it, sound that fits one window is one segment. Longer sound always has the model's own segments.
  bool timestamps = false;
  std::function<void(const Transcript::Segment&)> on_segment;  // Sees each as it comes.
};

}  // namespace ptec::inline runtime
