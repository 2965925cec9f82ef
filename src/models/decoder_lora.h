// Merges a LoRA adapter's update into a weight, in f32, whenever that is loaded.
#pragma once

#include "formats/checkpoint/checkpoint.h"
#include "ir/constant.h"

namespace ptec::inline models {

// Refuses an update that is not floats of the sizes that a weight of `sizes` calls for.
void check_lora(const checkpoint::Lora& lora, const Ints& sizes);
// `stored` is the rows of the weight from `first` on, in any float type. A table must be whole.
Constant merge_lora(const Constant& stored, const checkpoint::Lora& lora, int64_t first);
// What it adds to the bias of those rows, if anything.
std::optional<Constant> lora_bias(const checkpoint::Lora& lora, int64_t first, int64_t count);

}  // namespace ptec::inline models
