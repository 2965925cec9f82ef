// What convolution and pooling share. Their tensors are [batch, channels, spatial...], or with `channels_last`,
// [batch, spatial..., channels].
#pragma once

#include "ir/graph.h"

namespace ptec {

// Each list has one entry for each spatial axis.
struct Window {
  Ints stride, dilation, before, after;
  bool channels_last = false;

  int64_t rank() const { return std::ssize(stride); }
  int64_t channel_axis() const { return channels_last ? rank() + 1 : 1; }
  int64_t spatial_axis(int64_t k) const { return k + (channels_last ? 1 : 2); }
  bool padded() const { return before != Ints(rank()) || after != Ints(rank()); }
  // How far a window of `size` taps reaches along spatial axis k, and how often it fits into `extent`.
  Size span(int64_t k, const Size& size) const { return (size - 1) * dilation[k] + 1; }
  Size positions(int64_t k, const Size& extent, const Size& size) const;

  void fields(Fields& f);
  // Refuses lists that do not fit `x`.
  void check(const Type& x) const;
  // With a first spatial axis that does nothing.
  Window raised() const;
  // Spatial axes `first` to `last` - 1 only.
  Window part(int64_t first, int64_t last) const;
  Window unpadded() const;
  // `x` with this window's padding written out.
  Value pad(Value x, double value) const;

  // For reference kernels, which work channels-last.
  Tensor to_channels_last(const Tensor& x) const;
  Tensor from_channels_last(const Tensor& x) const;
};

}  // namespace ptec
