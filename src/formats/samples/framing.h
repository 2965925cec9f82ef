// Brings a picture of any size to the size that a model takes.
#pragma once

#include "formats/samples/resize.h"

namespace ptec::picture {

// What is done where the picture and the frame differ in shape.
enum class Fit : uint8_t {
  stretch,
  crop,       // The centre is kept.
  pad,        // At the bottom and the right.
  letterbox,  // On both sides.
};
inline constexpr std::string_view fit_names[] = {"stretch", "crop", "pad", "letterbox"};

// A number that is 0 asks for nothing.
struct Framing {
  // The picture is scaled to `exact`, or else to these edges, keeping its shape.
  Extent exact;
  int64_t shortest_edge = 0, longest_edge = 0;
  Extent frame;
  Fit fit = Fit::stretch;
  Filter filter = Filter::bilinear;
  bool scales = true;  // Whether a picture with none of the sizes above is scaled to the frame, or only cut.
  // Half of an odd margin rounds down in transformers, and to even in torchvision.
  bool centres_as_torchvision = false;
};
// Such as "shorter edge to 256 (bicubic), centre cropped to 224x224".
std::string describe(const Framing& framing);

// Where the scaled picture lies in the frame. It may stick out.
struct Placing {
  Extent scaled, frame;
  int64_t top = 0, left = 0;
};
Placing place(Extent picture, const Framing& framing);

}  // namespace ptec::picture
