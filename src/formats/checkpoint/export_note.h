// What ptec notes in the export that it has PyTorch make of a decoder's checkpoint.
#pragma once

#include <optional>

#include "base/bytes.h"
#include "base/numeric.h"

namespace ptec::checkpoint {

// Nothing for any other .pt2.
std::optional<Ints> noted_stop_tokens(const Bytes& file);

}  // namespace ptec::checkpoint
