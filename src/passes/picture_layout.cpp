#include "passes/picture_layout.h"

#include <algorithm>

namespace ptec::inline passes {
namespace {

constexpr PictureLayout likeliest_first[] = {
    {.has_batch = true, .channels_first = true, .channels = 3},
    {.has_batch = true, .channels_first = false, .channels = 3},
    {.has_batch = false, .channels_first = true, .channels = 3},
    {.has_batch = false, .channels_first = false, .channels = 3},
    {.has_batch = true, .channels_first = true, .channels = 1},
    {.has_batch = true, .channels_first = false, .channels = 1},
};

bool has_layout(const Type& type, const PictureLayout& layout) {
  return (is_float(type.dtype) || type.dtype == DType::u8) && type.rank() == 3 + layout.has_batch &&
         type.size(layout.channel_axis()) == layout.channels && type.size(layout.height_axis()).upper() > 3 &&
         type.size(layout.width_axis()).upper() > 3;
}

}  // namespace

Ints PictureLayout::to_channels_last() const {
  Ints order{height_axis(), width_axis(), channel_axis()};
  if (has_batch) order.insert(order.begin(), 0);
  return order;
}

std::vector<std::optional<PictureLayout>> picture_layouts(const Types& inputs) {
  std::vector<std::optional<PictureLayout>> layouts(inputs.size());
  for (const PictureLayout& layout : likeliest_first) {
    for (size_t k = 0; k < inputs.size(); ++k)
      if (has_layout(inputs[k], layout)) layouts[k] = layout;
    if (std::ranges::any_of(layouts, [](const auto& found) { return found.has_value(); })) break;
  }
  return layouts;
}

}  // namespace ptec::inline passes
