// SigLIP's vision transformer, for a square picture of one size.
#pragma once

#include "formats/checkpoint/settings.h"
#include "models/blocks/blocks.h"

namespace ptec::inline models {

struct Siglip {
  static Siglip read(checkpoint::Settings& settings);

  int64_t patches_per_side() const { return image_size / patch_size; }
  // From [1, channels, size, size] to [1, patches, width]. `positions` has the row of the position table for each
  // patch.
  Value encode(DecoderContext& context, const std::string& module, Value pixels, const Ints& positions) const;

  int64_t width, mlp_width, layers, heads, channels, image_size, patch_size;
  double epsilon;
};

}  // namespace ptec::inline models
