// Has PyTorch export a checkpoint that ptec does not build itself, in a process of its own.
#pragma once

#include "api/compile.h"
#include "formats/checkpoint/route.h"

namespace ptec::inline api {

using checkpoint::check_config;
using checkpoint::is_other_model;
using checkpoint::needs_export;

// Whether they have an option that only a language model takes.
bool asks_for_decoder(const LoadOptions& options);

// What an export is for, beyond the options.
struct ExportPurpose {
  std::vector<std::map<std::string, std::vector<int64_t>>> shapes;  // If it is to be compiled at several.
  bool among_several = false;        // Sizes that do not concern it are then taken to be for another model.
  std::vector<std::string> outputs;  // Are refused if they are the checkpoint's own files.
};

// Writes the export in the folder `scratch`, with the tokenizer and the settings for samples, and returns its path.
// The sizes follow the options. `scratch` goes if we are killed.
std::string export_checkpoint(const std::string& folder, const std::string& scratch, const CompileOptions& options,
                              const ExportPurpose& purpose = {});

}  // namespace ptec::inline api
