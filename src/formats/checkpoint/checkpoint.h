// A language model as transformers saves it: a folder with config.json and safetensors, or with a LoRA adapter.
#pragma once

#include <map>
#include <optional>

#include "formats/checkpoint/config.h"
#include "formats/stored_tensor.h"

namespace ptec::checkpoint {

// An adapter's update to one module's weight, which becomes weight + scale * b @ a. Only the rank has been checked.
struct Lora {
  std::optional<StoredTensor> a, b;       // [rank, inputs] and [outputs, rank]. Both are there.
  std::optional<StoredTensor> bias;       // Is added to the module's, times the scale.
  std::optional<StoredTensor> magnitude;  // DoRA's: the length that each output's weights are then scaled to.
  double scale = 1;
  bool for_table = false;  // A table's inputs are its rows, so its update is transposed.
};

struct Checkpoint {
  Config config;
  // The decoder's, named as in a model for text alone. Each is row-major and the whole of its storage.
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, Lora> loras;   // By module.
  std::string generation_json = "{}";  // generation_config.json, if it has one.
};

// The model that an adapter is for.
struct Base {
  std::string name;     // As the adapter gives it, or the adapter's own folder if the base is there too.
  std::string folder;   // Empty if it is not on this machine.
  bool on_hub = false;  // It is no folder's name, and may be one on the hub.
};

// Any folder is taken for one.
bool is_checkpoint(const std::string& path);
// Nothing unless the path is a folder with an adapter.
std::optional<Base> base_of(const std::string& path);
// A tensor's name in a model for text alone. Nothing for one that is not the decoder's.
std::optional<std::string> decoder_name(const std::string& name, bool multimodal);
// Maps the weights, and reads none of them.
Checkpoint read(const std::string& folder);

}  // namespace ptec::checkpoint
