// Texts as samples for a split decoder's stack.
#pragma once

#include "compiler/npu_decoder_graph.h"
#include "quant/calibrate.h"

namespace ptec::inline compiler {

// The stack's inputs for each call that reads some texts, with the keys and values that the float model's earlier calls
// leave. The texts are cut into windows, which start all over the context.
Samples stack_samples(const SplitDecoder& split, const Decoder& decoder, const std::vector<Ints>& texts,
                      const Samples::Progress& progress);

}  // namespace ptec::inline compiler
