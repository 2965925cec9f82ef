// For picture.cpp. Both libraries report an error through a handler that must not return, and ours throw.
#pragma once

#include "formats/samples/picture.h"

namespace ptec::picture {

struct Decoded {
  Picture rgb;
  std::string exif;  // Empty, or `exif_heading` and the data.
};
inline constexpr std::string_view exif_heading{"Exif\0\0", 6};

Decoded decode_jpeg(const Bytes& file);
Decoded decode_png(const Bytes& file);

inline Error undecodable(std::string_view reason) {
  return Error("the picture is damaged or cannot be decoded: {}", reason)
      .help("copy or download it again, save it anew, or leave it out");
}

}  // namespace ptec::picture
