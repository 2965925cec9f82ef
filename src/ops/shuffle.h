#pragma once

#include "ir/graph.h"

namespace ptec {

// PyTorch's pixel shuffle, pixel unshuffle and channel shuffle, on an image of rank 4.
struct Shuffle {
  enum Kind : uint8_t { to_space, to_depth, channels };
  static const OpInfo info;
  Kind kind = to_space;
  int64_t factor = 1;  // The side of a block of pixels, or the number of groups of channels.
  bool channels_last = false;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
  // It is a permute by `order` of the channels-first image, reshaped to `split`.
  struct Move {
    Shape split;
    Ints order;
  };
  Move move(const Shape& image) const;
};
std::string_view to_string(Shuffle::Kind kind);

}  // namespace ptec
