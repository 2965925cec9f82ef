// Which of a model's inputs are pictures, by their shapes.
#pragma once

#include <optional>

#include "ir/type.h"

namespace ptec::inline passes {

// [batch, channels, height, width], or with the channels last, or with no batch.
struct PictureLayout {
  bool has_batch, channels_first;
  int64_t channels;

  int64_t channel_axis() const { return has_batch + (channels_first ? 0 : 2); }
  int64_t height_axis() const { return has_batch + (channels_first ? 1 : 0); }
  int64_t width_axis() const { return height_axis() + 1; }
  // The permutation that puts the channels last.
  Ints to_channels_last() const;
};

// For each input. Only the likeliest form counts: colour before grey, and a batch before none.
std::vector<std::optional<PictureLayout>> picture_layouts(const Types& inputs);

}  // namespace ptec::inline passes
