// Has PyTorch export a checkpoint that ptec does not build itself, in a process of its own.
#pragma once

#include "api/compile.h"
#include "formats/checkpoint/route.h"

namespace ptec::inline api {

using checkpoint::needs_export;

// Writes the export in the folder `scratch`, with the tokenizer and the settings for samples, and returns its path.
// The sizes follow the options, and `shapes` if it is to be compiled at several. `scratch` goes if we are killed.
std::string export_checkpoint(const std::string& folder, const std::string& scratch, const CompileOptions& options,
                              const std::vector<std::map<std::string, std::vector<int64_t>>>& shapes = {});

}  // namespace ptec::inline api
