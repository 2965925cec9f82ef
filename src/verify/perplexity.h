#pragma once

#include "report/quality.h"
#include "runtime/token_runner.h"

namespace ptec::inline verification {

// `models` is a decoder, and perhaps after it the same one quantized. Each window starts with an empty KV cache, and
// with `first_tokens`, which the text may have too.
Quality measure_perplexity(std::vector<Runner>& models, const Decoder& decoder, const Ints& tokens,
                           const Ints& first_tokens, int64_t window,
                           const std::function<void(std::string_view task, size_t done, size_t total)>& progress);

}  // namespace ptec::inline verification
