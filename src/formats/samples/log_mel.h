#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ptec::sound {

// The defaults are Whisper's.
struct MelOptions {
  int64_t rate = 16000, window = 400, hop = 160, bins = 80;
};

// Whisper's log-mel spectrogram, as [bins, frames] with a frame for each whole hop. The caller pads or cuts the wave
// first, to more than half a window.
std::vector<float> log_mel(std::span<const float> wave, const MelOptions& options);

}  // namespace ptec::sound
