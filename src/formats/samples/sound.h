#pragma once

#include <memory>
#include <vector>

#include "base/bytes.h"

namespace ptec::sound {

constexpr int64_t lowest_rate = 1000, highest_rate = 768'000;

// A WAV or FLAC file at `rate` samples a second, from -1 to 1, as the mean of its channels.
// Errors do not name the file: the caller does.
class Stream {
 public:
  Stream(const Bytes& file, int64_t rate);
  Stream(Stream&&) noexcept;
  ~Stream();

  // How many samples the file says that it has, at its own rate. 0 if it does not say.
  int64_t declared_length() const;
  // A few more samples, or none at the end.
  std::vector<float> next();

 private:
  class Decoder;
  std::unique_ptr<Decoder> decoder_;
};

// All of one. Refuses a recording that is too long to hold.
std::vector<float> read(const Bytes& file, int64_t rate);

// To a mean of 0 and a variance of 1, as wav2vec 2.0 takes it.
void normalize(std::span<float> wave);

}  // namespace ptec::sound
