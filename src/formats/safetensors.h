#pragma once

#include <string>
#include <utility>
#include <vector>

#include "formats/stored_tensor.h"

namespace ptec::safetensors {

// The tensors by name, in the order of their data. They are views of `file`, of which only the header is read here.
// The format has no checksums, so a storage works its own out when first asked for it.
// Errors do not name the file: the caller does.
std::vector<std::pair<std::string, StoredTensor>> read(const Bytes& file);

}  // namespace ptec::safetensors
