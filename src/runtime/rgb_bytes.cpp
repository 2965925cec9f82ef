#include "runtime/rgb_bytes.h"

#include <algorithm>
#include <cmath>

#include "ops/shape.h"
#include "passes/picture_layout.h"

namespace ptec::inline runtime {
namespace {

PictureLayout layout_in_export(const Tensor& x, const RgbInput& rgb) {
  return {.has_batch = x.rank() == 4, .channels_first = rgb.channels_first, .channels = 3};
}

}  // namespace

Tensor to_rgb_bytes(const Tensor& floats, const RgbInput& rgb, const SampleOptions::Listener& say) {
  const PictureLayout layout = layout_in_export(floats, rgb);
  if ((floats.rank() != 3 && floats.rank() != 4) || floats.size(layout.channel_axis()) != 3)
    throw Error("{}[{}] is not a picture as the export took it", floats.dtype(), join(floats.sizes(), ","))
        .help("give RGB bytes with the channels last, or floats with the channels {}",
              rgb.channels_first ? "first" : "last");
  const Tensor moved = floats.permuted(layout.to_channels_last());
  const std::vector<float> values = moved.values<float>();
  const Tensor bytes(DType::u8, moved.sizes());
  bool clips = false;
  for (size_t k = 0; k < values.size(); ++k) {
    const double level = std::nearbyint((values[k] * rgb.scaling.deviation[k % 3] + rgb.scaling.mean[k % 3]) * 255);
    clips |= !(level >= 0 && level <= 255);
    bytes.data<uint8_t>()[k] = level > 0 ? static_cast<uint8_t>(std::min(level, 255.0)) : 0;
  }
  if (clips && say)
    say(fmt::format("some floats are not pixels with the mean {} and the deviation {}, and are clipped to bytes",
                    join(rgb.scaling.mean, ","), join(rgb.scaling.deviation, ",")),
        true);
  return bytes;
}

Tensor from_rgb_bytes(const Tensor& bytes, const RgbInput& rgb) {
  std::vector<float> values = bytes.values<float>();
  for (size_t k = 0; k < values.size(); ++k)
    values[k] = static_cast<float>((values[k] / 255.0 - rgb.scaling.mean[k % 3]) / rgb.scaling.deviation[k % 3]);
  return Tensor(DType::f32, bytes.sizes())
      .assign(values)
      .permuted(inverse(layout_in_export(bytes, rgb).to_channels_last()));
}

Tensors rounded_to_pixels(Tensors inputs, const SampleOptions& options) {
  if (!options.folded) return inputs;
  Types types;
  for (const Tensor& x : inputs) types.push_back({x.dtype(), shape_of(x.sizes())});
  const std::vector<std::optional<PictureLayout>> layouts = picture_layouts(types);
  for (size_t k = 0; k < inputs.size(); ++k) {
    const std::optional<PictureLayout>& layout = layouts[k];
    if (!layout || layout->channels != 3 || !is_float(inputs[k].dtype())) continue;
    const RgbInput rgb{*options.folded, layout->channels_first};
    inputs[k] = from_rgb_bytes(to_rgb_bytes(inputs[k], rgb, options.say), rgb).cast(inputs[k].dtype());
  }
  return inputs;
}

}  // namespace ptec::inline runtime
