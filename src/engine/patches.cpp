#include "engine/patches.h"

#include <algorithm>

namespace ptec::inline engine {
namespace {

// One row of the window, for neighbouring results. Each tap is copied for all of them at once.
struct PatchLine {
  std::byte* place(int64_t result, int64_t tap) const {
    return to + (result - first) * patches.row_stride + tap * patches.tap;
  }
  void fill(int64_t result, int64_t tap, int64_t taps) const {
    std::memset(place(result, tap), zeros[result - first], taps * patches.tap);
  }
  void copy(int64_t begin, int64_t end, int64_t tap, int64_t taps) const {
    if (begin < end)
      patches.kernels.copy_runs(from + axis.source(begin, tap) * patches.pixel, axis.stride * patches.pixel,
                                end - begin, taps * patches.tap, place(begin, tap), patches.row_stride);
  }
  void copy_tap_by_tap(int64_t begin, int64_t end) const {
    for (int64_t tap = 0; tap < axis.taps && begin < end; ++tap) {
      int64_t low = begin, high = end;
      while (low < high && axis.source(low, tap) < 0) fill(low++, tap, 1);
      while (low < high && axis.source(high - 1, tap) < 0) fill(--high, tap, 1);
      copy(low, high, tap, 1);
    }
  }
  // Away from the borders, the taps may lie in one run.
  void copy_all(int64_t end) const {
    if (patches.tap != patches.pixel || axis.dilation != 1) return copy_tap_by_tap(first, end);
    const auto is_padded = [&](int64_t result) {
      return axis.source(result, 0) < 0 || axis.source(result, axis.taps - 1) < 0;
    };
    int64_t low = first, high = end;
    while (low < high && is_padded(low)) ++low;
    while (low < high && is_padded(high - 1)) --high;
    copy_tap_by_tap(first, low);
    copy(low, high, 0, axis.taps);
    copy_tap_by_tap(high, end);
  }

  const Patches& patches;
  const SlidingWindow::Axis& axis;
  const std::byte* from;
  int64_t first;
  const int32_t* zeros;
  std::byte* to;
};

}  // namespace

void Patches::copy(int64_t first, int64_t rows, const int32_t* zeros, std::byte* to) const {
  const SlidingWindow::Axis &across = window.horizontal, &down = window.vertical;
  for (int64_t done = 0; done < rows;) {
    const int64_t line = (first + done) / across.out, begin = (first + done) % across.out,
                  end = std::min(across.out, begin + rows - done);
    for (int64_t t = 0; t < down.taps; ++t) {
      const int64_t y = down.source(line % down.out, t);
      const PatchLine part{.patches = *this,
                           .axis = across,
                           .from = y < 0 ? nullptr : x + (line / down.out * down.in + y) * across.in * pixel,
                           .first = begin,
                           .zeros = zeros + done,
                           .to = to + done * row_stride + t * across.taps * tap};
      if (y >= 0)
        part.copy_all(end);
      else
        for (int64_t result = begin; result < end; ++result) part.fill(result, 0, across.taps);
    }
    done += end - begin;
  }
}

}  // namespace ptec::inline engine
