// A LoRA adapter's tensors, as peft saves them, and where each belongs in its base.
#pragma once

#include "formats/checkpoint/adapter_config.h"
#include "formats/checkpoint/checkpoint.h"

namespace ptec::checkpoint {

// Puts the tensors of the adapter in `folder`, which ends in a slash, among the checkpoint's. It may change the size
// of the vocabulary, and untie the head. Refuses a tensor that has no place.
void add_adapter(const std::string& folder, const AdapterConfig& config, Checkpoint& checkpoint);

// row += up @ down, where `down` has a row for each element of `up`.
void add_low_rank(std::span<float> row, std::span<const float> up, std::span<const float> down);

}  // namespace ptec::checkpoint
