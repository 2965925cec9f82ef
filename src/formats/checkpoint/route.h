// Which checkpoints ptec builds itself, and what is noted in the exports that it has PyTorch make of the others.
#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/error.h"
#include "base/numeric.h"

namespace ptec::checkpoint {

// The refusal of a config.json that is for no family's model, rather than one with a setting that its family lacks.
struct OtherModel : Error {
  explicit OtherModel(Error refusal) : Error(std::move(refusal)) {}
};

// Whether the path is a folder with a model that no family builds. It need not have its weights yet.
bool needs_export(const std::string& path);

// Nothing unless ptec had this .pt2 made from a decoder's checkpoint.
std::optional<Ints> noted_stop_tokens(const Bytes& file);

}  // namespace ptec::checkpoint
