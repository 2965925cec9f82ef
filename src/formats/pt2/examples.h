#pragma once

#include "formats/pt2/pt2.h"
#include "formats/torch_save.h"

namespace ptec::pt2 {

// The tensors and varying integers in a saved pair (args, kwargs), in the order of the leaves of the program's in_spec.
// Refuses what does not fit that.
std::vector<StoredTensor> flatten_examples(TorchSave& saved, const Program& program);

}  // namespace ptec::pt2
