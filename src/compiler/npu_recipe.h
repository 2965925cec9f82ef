// Quantizes a split decoder: its table, its stack, and its caches.
#pragma once

#include "compiler/npu_decoder_graph.h"
#include "compiler/own_text.h"
#include "compiler/quantize.h"

namespace ptec::inline compiler {

// It is calibrated on the user's texts and on `own`, which may have none. The stack has been legalized.
QuantizationReport quantize_split(SplitDecoder& split, const Decoder& decoder, const OwnText& own,
                                  Calibration calibration, const CompileOptions& options, const Targets& targets);

}  // namespace ptec::inline compiler
