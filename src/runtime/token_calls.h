// How a text of any length is fed to a decoder.
#pragma once

#include "runtime/array.h"
#include "runtime/decoder.h"

namespace ptec::inline runtime {

// One call's part of a text. A position of 0 starts a window, and needs an empty cache.
struct TokenCall {
  int64_t first, count, position;
};

// Cuts `count` tokens into windows, and those into chunks. The window must fit the decoder: see longest_window().
std::vector<TokenCall> token_calls(int64_t count, int64_t window, int64_t chunk);
int64_t longest_window(const Decoder& decoder);
// A decoder that takes a fixed number gets zeros after the last token, which change nothing before them.
Tensors decoder_inputs(const Decoder& decoder, std::span<const int64_t> text, const TokenCall& call);

// Each row of each array is a text. Refuses arrays of anything but integers.
std::vector<Ints> texts_of(const Arrays& arrays);
// Refuses one that is outside the vocabulary.
void check_tokens(const Decoder& decoder, std::span<const int64_t> text, std::string_view what = "token");

}  // namespace ptec::inline runtime
