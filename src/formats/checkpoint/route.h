// Which checkpoints ptec builds itself, and which it has PyTorch export.
#pragma once

#include <string>

#include "base/error.h"

namespace ptec::checkpoint {

// The refusal of a config.json that is for no family's model, rather than one with a setting that its family lacks.
struct OtherModel : Error {
  explicit OtherModel(Error refusal) : Error(std::move(refusal)) {}
};

// Whether the path is a folder with a model that no family builds. It need not have its weights yet. A family's decoder
// that sentence-transformers pools is such a model, unless it is wanted `as_decoder`.
bool is_other_model(const std::string& path, bool as_decoder);

// Refuses the folder's config.json, if it has one, as the checkpoint's reader would. That takes no weights.
void check_config(const std::string& folder, bool ignore_unknown_keys);

// Whether it is another model, or a family's decoder whose weights only PyTorch reads.
bool needs_export(const std::string& path, bool as_decoder, bool ignore_unknown_keys);

}  // namespace ptec::checkpoint
