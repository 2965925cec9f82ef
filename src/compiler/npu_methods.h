// The pieces of a split decoder, joined at fixed sizes.
#pragma once

#include "compiler/npu_decoder_graph.h"

namespace ptec::inline compiler {

// The op with its sizes worked out.
Op at_sizes(const Op& op, const Bindings& sizes);

// The encoding of each cache, in a quantized stack. Empty unless all have one, of one width: the runner has a single
// type for them.
Types cache_encodings(const SplitDecoder& split);

// The method for `length` tokens at a time, as runtime/hosted_decoder.h describes it.
Method join_decoder(const SplitDecoder& split, int64_t length, int64_t context);

}  // namespace ptec::inline compiler
