// transformers' preprocessor_config.json. Errors do not name the file: the caller does.
#pragma once

#include <optional>

#include "base/pixel_scaling.h"
#include "formats/samples/framing.h"
#include "formats/samples/log_mel.h"

namespace ptec::preprocessor {

struct ForPictures {
  picture::Framing framing;  // Its frame is the crop.
  std::optional<PixelScaling> scaling;
  std::string unknown_type;  // The class that it names, if that may do more than its keys show.
};
ForPictures for_pictures(const Bytes& json);

enum class Features : uint8_t { wave, normalized, log_mel };
inline constexpr std::string_view feature_names[] = {"wave", "normalized", "log-mel"};

struct ForSound {
  int64_t rate = 0;
  std::optional<Features> features;  // Nothing for those that ptec cannot make.
  sound::MelOptions mel;
  int64_t mel_frames = 3000;
  bool masks_padding = false;  // Whether padding is left out of the mean and variance.
  std::string type;
};
ForSound for_sound(const Bytes& json);

// Whether it is timm's config.json, which for_pictures() reads too.
bool is_timm_config(const Bytes& json);

}  // namespace ptec::preprocessor
