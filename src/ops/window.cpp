#include "ops/window.h"

#include <algorithm>

#include "ops/shape.h"

namespace ptec {

Size Window::positions(int64_t k, const Size& extent, const Size& size) const {
  const Size count = (extent + before[k] + after[k] - span(k, size)) / stride[k] + 1;
  require(count.upper() > 0, "a window of {} does not fit a size of {}", span(k, size), extent);
  return count;
}

void Window::fields(Fields& f) {
  f("stride", stride);
  f("dilation", dilation);
  f("before", before);
  f("after", after);
  f("channels_last", channels_last);
}

void Window::check(const Type& x) const {
  const auto valid = [&](const Ints& list, int64_t least) {
    return list.size() == rank() &&
           std::ranges::all_of(list, [&](int64_t n) { return n >= least && n <= limits::window.most; });
  };
  require(rank() >= 1 && x.rank() == rank() + 2, "a window over {} axes does not fit {}", rank(), x);
  require(valid(stride, 1) && valid(dilation, 1) && valid(before, 0) && valid(after, 0),
          "its stride, dilation or padding is out of range");
}

Window Window::raised() const {
  Window result = *this;
  for (Ints* list : {&result.stride, &result.dilation}) list->insert(list->begin(), 1);
  for (Ints* list : {&result.before, &result.after}) list->insert(list->begin(), 0);
  return result;
}

Window Window::part(int64_t first, int64_t last) const {
  const Ints kept = range(first, last);
  return {picked(stride, kept), picked(dilation, kept), picked(before, kept), picked(after, kept), channels_last};
}

Window Window::unpadded() const { return {stride, dilation, Ints(rank()), Ints(rank()), channels_last}; }

Value Window::pad(Value x, double value) const {
  Shape befores(x.rank()), afters(x.rank());
  std::ranges::copy(before, befores.begin() + spatial_axis(0));
  std::ranges::copy(after, afters.begin() + spatial_axis(0));
  return ptec::pad(x, befores, afters, value);
}

Tensor Window::to_channels_last(const Tensor& x) const {
  return channels_last ? x : x.permuted(channels_last_order(x.rank()));
}

Tensor Window::from_channels_last(const Tensor& x) const {
  return channels_last ? x : x.permuted(inverse(channels_last_order(x.rank())));
}

}  // namespace ptec
