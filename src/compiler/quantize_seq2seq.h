// A checkpoint's encoder and decoder are quantized together: the one's output is the other's input, and Whisper's
// further methods must get the very same weights.
#pragma once

#include "compiler/quantize.h"

namespace ptec::inline compiler {

struct QuantizedMethod {
  Method method;
  QuantizationReport cost;
};
using QuantizedMethods = std::map<std::string, QuantizedMethod>;

// All the methods of the checkpoint at `path`, by name. It takes the options' samples, whichever method they name.
QuantizedMethods quantize_seq2seq(const std::string& path, const CompileOptions& options, const Targets& targets,
                                  Measuring measuring, double thrift = 1);
// A name that is none of theirs, such as the default, means the encoder.
inline const QuantizedMethod& method_among(const QuantizedMethods& methods, const std::string& name) {
  return methods.at(methods.contains(name) ? name : "encoder");
}

}  // namespace ptec::inline compiler
