#pragma once

#include <vector>

#include "base/bytes.h"

namespace ptec::picture {

struct Extent {
  int64_t height = 0, width = 0;
  bool operator==(const Extent&) const = default;
};

// Bytes in rows from the top, with the channels last.
struct Picture {
  // Black. Refuses one that is past the limit.
  Picture(Extent extent, int channels);
  uint8_t* at(int64_t row, int64_t column) { return &pixels[(row * extent.width + column) * channels]; }
  const uint8_t* at(int64_t row, int64_t column) const { return &pixels[(row * extent.width + column) * channels]; }

  Extent extent;
  int channels;
  std::vector<uint8_t> pixels;
};

// Refuses a size that no picture may have.
void check_extent(Extent extent);

// A JPEG or PNG file as red, green and blue, turned as its EXIF data says. As in Pillow, alpha and colour profiles are
// ignored. Errors do not name the file: the caller does.
Picture read(const Bytes& file);

// One channel, with the weights of ITU-R 601.
Picture to_grey(const Picture& rgb);

}  // namespace ptec::picture
