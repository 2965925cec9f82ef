// Texts as samples for a split decoder's stack.
#pragma once

#include "compiler/npu_decoder_graph.h"
#include "quant/calibrate.h"

namespace ptec::inline compiler {

// The stack's inputs for each call that reads some texts, with the keys and values that the float model's earlier calls
// leave. With `shifts`, texts start all over the context, for a model that minds only the distance between tokens.
Samples stack_samples(const SplitDecoder& split, const Decoder& decoder, const std::vector<Ints>& texts, bool shifts,
                      const Samples::Progress& progress);

}  // namespace ptec::inline compiler
