// Joins the options to the preprocessor_config.json that they lead to.
#pragma once

#include "formats/samples/preprocessor.h"
#include "runtime/sample_options.h"

namespace ptec::inline runtime {

struct PictureSettings {
  picture::Framing framing;
  std::optional<PixelScaling> scaling;
  std::string source;  // Such as ", after preprocessor_config.json". Empty if there is no such file.

  // Refuses to guess.
  const PixelScaling& known_scaling() const;
};
// `size` is the model's, with 0 for an edge that varies. A model that takes a mask has its pictures padded by default.
PictureSettings picture_settings(const SampleOptions& options, picture::Extent size, bool has_mask);
// For --io rgb. It says what it found.
PixelScaling scaling_to_fold(const SampleOptions& options);

struct SoundSettings : preprocessor::ForSound {
  std::string source;
};
// The rate is then known.
SoundSettings sound_settings(const SampleOptions& options);

// Such as "mean 0.5,0.5,0.5 and deviation 0.5,0.5,0.5".
std::string scaling_text(const PixelScaling& scaling);

}  // namespace ptec::inline runtime
