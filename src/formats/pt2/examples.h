#pragma once

#include "formats/torch_save.h"

namespace ptec::pt2 {

// The tensors in a saved pair (args, kwargs), in the order of the leaves of `in_spec`. Refuses what does not fit it.
std::vector<StoredTensor> flatten_examples(TorchSave& saved, std::string_view in_spec);

}  // namespace ptec::pt2
