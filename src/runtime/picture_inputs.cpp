#include <algorithm>
#include <cmath>

#include "ops/shape.h"
#include "passes/picture_layout.h"
#include "runtime/media_inputs.h"
#include "runtime/preprocessing.h"

namespace ptec::inline runtime {
namespace {

// As YOLO's letterbox has it.
constexpr int letterbox_grey = 114;

// The value that the model gets for each byte of each channel.
using Levels = std::array<std::array<float, 256>, 3>;

Levels levels_of(const std::optional<PixelScaling>& scaling) {
  Levels levels{};
  for (size_t c = 0; c < 3; ++c)
    for (int byte = 0; byte < 256; ++byte)
      levels[c][byte] = static_cast<float>(scaling ? (byte / 255.0 - scaling->mean[c]) / scaling->deviation[c] : byte);
  return levels;
}

// As transformers does, a crop is filled out with black before the scaling, and padding with zeros after it.
int filling_byte(picture::Fit fit) { return fit == picture::Fit::letterbox ? letterbox_grey : 0; }

struct PictureReading {
  Tensors operator()(const Bytes& file) const {
    picture::Picture source = picture::read(file);
    if (layout.channels == 1) source = picture::to_grey(source);
    const auto [scaled, frame, top, left] = picture::place(source.extent, framing);
    source = picture::resize(source, scaled, framing.filter);

    Tensor pixels(DType::f32, {frame.height, frame.width, layout.channels});
    const Tensor mask(DType::boolean, {frame.height, frame.width});
    auto* next = pixels.data<float>();
    for (int64_t row = 0; row < frame.height; ++row)
      for (int64_t column = 0; column < frame.width; ++column) {
        const int64_t y = row - top, x = column - left;
        const bool is_inside = y >= 0 && y < scaled.height && x >= 0 && x < scaled.width;
        mask.data<bool>()[row * frame.width + column] = is_inside;
        for (int c = 0; c < layout.channels; ++c) *next++ = is_inside ? levels[c][source.at(y, x)[c]] : filling[c];
      }
    if (layout.has_batch) pixels = pixels.reshaped({1, frame.height, frame.width, layout.channels});
    return inputs.with_mask(pixels.permuted(inverse(layout.to_channels_last())).cast(inputs.type().dtype), mask);
  }

  MediaInputs inputs;
  PictureLayout layout;
  picture::Framing framing;
  Levels levels;
  std::array<float, 3> filling;
};

}  // namespace

MediaReader picture_reader(const Method& method, SampleOptions options) {
  const MediaInputs inputs(method, "a picture");
  const std::optional<PictureLayout> layout = picture_layouts({inputs.type()})[0];
  if (!layout) throw inputs.unsuitable("[batch, channels, height, width] with 1 or 3 channels, which may come last");
  const std::optional<RgbInput>& rgb = inputs.port().rgb;
  if (rgb) options.folded = rgb->scaling;
  const picture::Extent size{inputs.fixed_size(layout->height_axis()), inputs.fixed_size(layout->width_axis())};
  const PictureSettings settings = picture_settings(options, size, inputs.has_mask());
  const bool takes_floats = is_float(inputs.type().dtype);
  const Levels levels = levels_of(takes_floats ? std::optional(settings.known_scaling()) : std::nullopt);

  std::array<float, 3> filling{};
  for (size_t c = 0; c < 3; ++c)
    if (settings.framing.fit != picture::Fit::pad)
      filling[c] = levels[c][filling_byte(settings.framing.fit)];
    else if (rgb)
      filling[c] = static_cast<float>(std::clamp(std::nearbyint(rgb->scaling.mean[c] * 255), 0.0, 255.0));
  options.say(fmt::format("pictures: {}{}, {}{}", layout->channels == 1 ? "grey, " : "", describe(settings.framing),
                          takes_floats ? scaling_text(settings.known_scaling()) : "as bytes", settings.source),
              false);
  return {PictureReading{inputs, *layout, settings.framing, levels, filling}, layout->has_batch ? inputs.batch() : 1};
}

}  // namespace ptec::inline runtime
