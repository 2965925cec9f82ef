#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ptec::sound {

// The defaults are Whisper's.
struct MelOptions {
  int64_t rate = 16000, window = 400, hop = 160, bins = 80;
};

// Whisper takes no power to be less than the first, and keeps this many powers of ten below the loudest.
constexpr double least_power = 1e-10;
constexpr float dynamic_range = 8;

// Triangles of equal area, each with a weight for every frequency.
std::vector<std::vector<double>> mel_filters(const MelOptions& options);
std::vector<double> hann_window(int64_t length);

// Whisper's log-mel spectrogram, as [bins, frames] with a frame for each whole hop. The caller pads or cuts the wave
// first, to more than half a window.
std::vector<float> log_mel(std::span<const float> wave, const MelOptions& options);

}  // namespace ptec::sound
