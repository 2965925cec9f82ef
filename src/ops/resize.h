#pragma once

#include "ir/graph.h"

namespace ptec {

// Resamples the spatial axes to `sizes`, as torch.nn.functional.interpolate does when it is given sizes.
struct Resize {
  enum Mode : uint8_t { nearest, nearest_exact, linear, cubic };
  static const OpInfo info;
  Mode mode = nearest;
  Shape sizes;
  bool align_corners = false, channels_last = false;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
  int64_t spatial_axis(int64_t k) const { return k + (channels_last ? 1 : 2); }
};
std::string_view to_string(Resize::Mode mode);

// Resamples one axis by looking up and weighing neighbours. `step`, if positive, is the distance between samples in
// the input, in place of the ratio of the sizes.
Value resample_axis(Value x, int64_t axis, const Size& size, Resize::Mode mode, bool align_corners, double step = 0);
// The weights of the four neighbours of a point that lies `fraction` past the second.
Values cubic_weights(Value fraction);

}  // namespace ptec
