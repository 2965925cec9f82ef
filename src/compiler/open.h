// A model for the engine, with the part of a compile that changes its results.
#pragma once

#include "compiler/options.h"
#include "runtime/token_runner.h"
#include "runtime/whisper_runner.h"

namespace ptec::inline compiler {

// The method as compile() would quantize it, or as it is if there is no scheme. Errors name the file.
Method load_quantized(const std::string& path, const CompileOptions& options);
// Any model, quantized if the options have a scheme. Errors name the file.
OpenedModel open_model(const std::string& path, const CompileOptions& options, int threads);
// The same for Whisper, whose two methods work together.
WhisperRunner open_whisper(const std::string& path, const CompileOptions& options, int threads);

}  // namespace ptec::inline compiler
