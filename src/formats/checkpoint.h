// A language model as transformers saves it: a folder with config.json and safetensors.
#pragma once

#include <map>

#include "formats/checkpoint_config.h"
#include "formats/stored_tensor.h"

namespace ptec::checkpoint {

struct Checkpoint {
  Config config;
  // The decoder's, named as in a model for text alone. Each is row-major and the whole of its storage.
  std::map<std::string, StoredTensor> tensors;
};

// Any folder is taken for one.
bool is_checkpoint(const std::string& path);
// Maps the weights, and reads none of them.
Checkpoint read(const std::string& folder);

}  // namespace ptec::checkpoint
