#include "engine/view.h"

#include <algorithm>

#include "ops/shape.h"

namespace ptec::inline engine {
namespace {

// Axes that are split, or have size 1, keep their strides. Others need not be evenly spaced.
std::optional<Shape> reshaped_strides(const View& from, const Shape& sizes) {
  Shape strides(sizes.size(), 1);
  size_t axis = from.sizes.size();
  Size left = 1, stride = 1;  // Of the old axis that is being split.
  for (size_t k = sizes.size(); k-- > 0;) {
    if (sizes[k] == 1) continue;
    for (; left == 1 && axis > 0; --axis) {
      left = from.sizes[axis - 1];
      stride = from.strides[axis - 1];
    }
    if (left != sizes[k] && !(left.is_static() && sizes[k].is_static() && sizes[k] != 0 && left % sizes[k] == 0))
      return std::nullopt;
    strides[k] = stride;
    stride = stride * sizes[k];
    left = left == sizes[k] ? 1 : left / sizes[k];
  }
  return strides;
}

}  // namespace

View View::of(Value x) {
  View view{.base = x, .offset = 0, .sizes = x.shape()};
  for (size_t axis = 0; axis < x.shape().size(); ++axis) view.strides.push_back(product(x.shape(), axis + 1));
  return view;
}

View View::behind(Value x) {
  constexpr size_t max_depth = 16;
  Values chain{x};
  for (Value y = x;
       chain.size() < max_depth && (y.from<Permute>() || y.from<Slice>() || y.from<Expand>() || y.from<Reshape>());)
    chain.push_back(y = y.producer().input());
  View view = of(chain.back());
  for (auto y = chain.rbegin() + 1; y != chain.rend(); ++y) {
    if (const auto* permute = y->from<Permute>()) {
      view.strides = picked(view.strides, permute->order);
    } else if (const auto* cut = y->from<Slice>()) {
      view.offset = view.offset + cut->start * view.strides[cut->axis];
      view.strides[cut->axis] = view.strides[cut->axis] * cut->step;
    } else if (y->from<Expand>()) {
      for (size_t axis = 0; axis < view.sizes.size(); ++axis)
        if (view.sizes[axis] == 1 && y->size(axis) != 1) view.strides[axis] = 0;
    } else if (const std::optional<Shape> strides = reshaped_strides(view, y->shape())) {
      view.strides = *strides;
    } else {
      view = of(*y);
    }
    view.sizes = y->shape();
  }
  return view;
}

View View::shared(Planner& planner) const {
  View view{.base = base, .offset = planner.share(offset), .sizes = sizes, .strides = strides};
  for (Shape* shape : {&view.sizes, &view.strides})
    for (Size& size : *shape) size = planner.share(size);
  return view;
}

BroadcastRuns::BroadcastRuns(Value x, const Shape& whole, int64_t leading, Planner& planner) {
  const int64_t missing = std::ssize(whole) - x.rank(), width = byte_size(x.dtype());
  const View dense = View::of(x);
  View view = View::behind(x);
  for (int64_t axis = std::max<int64_t>(leading - missing, 0); axis < x.rank(); ++axis)
    if (x.size(axis) != 1 && view.strides[axis] != dense.strides[axis]) view = dense;
  slot_ = planner.read(view.base);
  offset_ = planner.share(view.offset * width);
  for (int64_t axis = leading; axis-- > 0;) {
    const bool repeats = axis < missing || x.size(axis - missing) == 1;
    if (whole[axis] != 1)
      axes_.emplace_back(planner.share(whole[axis]), repeats ? 0 : planner.share(view.strides[axis - missing] * width));
  }
}

BroadcastRuns::Sized BroadcastRuns::operator()(const Call& call) const {
  Sized sized{call.at<std::byte>(slot_) + call(offset_)};
  for (const auto& [size, stride] : axes_) {
    sized.sizes[sized.rank] = call(size);
    if (sized.sizes[sized.rank] != 1) sized.strides[sized.rank++] = call(stride);
  }
  return sized;
}

}  // namespace ptec::inline engine
