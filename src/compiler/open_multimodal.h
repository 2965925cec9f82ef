#pragma once

#include "compiler/options.h"
#include "runtime/token_runner.h"

namespace ptec::inline compiler {

// The decoder and its embedder, if the checkpoint or program has the methods of ExecuTorch's multimodal runner.
std::optional<OpenedModel> open_multimodal(const std::string& path, const CompileOptions& options, int threads);

}  // namespace ptec::inline compiler
