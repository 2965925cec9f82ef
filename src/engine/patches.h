// im2col: the pixels under a convolution's window, as one row for each result.
#pragma once

#include "engine/convolution.h"

namespace ptec::inline engine {

// Sizes are in bytes.
struct Patches {
  // Writes the rows of results `first` to `first + rows - 1`. Padding in row k is filled with the byte zeros[k].
  void copy(int64_t first, int64_t rows, const int32_t* zeros, std::byte* to) const;

  const kernels::Set& kernels;
  const SlidingWindow::Sized& window;
  const std::byte* x;
  int64_t pixel, tap;  // The second is the part of a pixel that one group reads.
  int64_t row_stride;
};

}  // namespace ptec::inline engine
