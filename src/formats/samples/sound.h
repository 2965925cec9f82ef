#pragma once

#include <vector>

#include "base/bytes.h"

namespace ptec::sound {

constexpr int64_t lowest_rate = 1000, highest_rate = 768'000;

// A WAV or FLAC file at `rate` samples a second, from -1 to 1, as the mean of its channels.
// Errors do not name the file: the caller does.
std::vector<float> read(const Bytes& file, int64_t rate);

// To a mean of 0 and a variance of 1, as wav2vec 2.0 takes it.
void normalize(std::span<float> wave);

}  // namespace ptec::sound
