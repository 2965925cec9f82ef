// A language model for the NPU: two methods of fixed sizes, whose caches the host keeps.
#pragma once

#include "base/file.h"
#include "compiler/quantize.h"
#include "ir/method.h"

namespace ptec::inline compiler {

struct NpuDecoder {
  std::vector<Method> methods;  // As hosted_methods names them. They are quantized, and ready to be lowered.
  QuantizationReport cost;
  std::vector<ConstantMethod> constants;  // What a host needs to know.
};

// Whether it is a decoder that takes any number of tokens from one up. One of a fixed size is a model like any other.
bool suits_npu_decoder(const Method& method);

// Refuses a checkpoint's decoder whose layers branch, or take their sizes from data.
void require_npu_layers(const Method& method);

// `method` was loaded from `source`. The samples are files of tokens.
NpuDecoder make_npu_decoder(Method method, const Source& source, const Calibration& calibration,
                            const CompileOptions& options, const Targets& targets);

// The inputs of a call that starts a text, for one of those methods.
Tensors first_call(const Method& method);

}  // namespace ptec::inline compiler
