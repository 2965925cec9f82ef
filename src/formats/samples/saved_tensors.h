#pragma once

#include "formats/zip.h"

namespace ptec::inline formats {

// The tensors and whole numbers in a file from torch.save, in order, however tuples, lists and dicts nest them.
// One that is a dict's value has its key for a name. Errors do not name the file: the caller does.
std::vector<std::pair<std::string, StoredTensor>> read_saved_tensors(zip::Archive archive);

}  // namespace ptec::inline formats
