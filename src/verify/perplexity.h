#pragma once

#include "report/quality.h"
#include "runtime/token_runner.h"

namespace ptec::inline verification {

// `models` is a decoder, and perhaps after it the same one quantized. Each window starts with an empty KV cache.
Quality measure_perplexity(const std::vector<Runner>& models, const Decoder& decoder, const Ints& tokens,
                           int64_t window, int threads,
                           const std::function<void(std::string_view task, size_t done, size_t total)>& progress);

}  // namespace ptec::inline verification
