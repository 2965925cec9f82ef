#include "formats/samples/preprocessor.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/json.h"
#include "base/text.h"

namespace ptec::preprocessor {
namespace {

using picture::Extent;
using picture::Filter;

constexpr int64_t largest_number = 1 << 20;

// Older files leave out whatever their class has by default.
struct PictureClass {
  std::string_view names;  // Without ImageProcessor or FeatureExtractor.
  Filter filter;
  bool size_is_square = true;  // If it is one number. Otherwise that is the shorter edge.
  bool crops = false, normalizes = true;
  int64_t longest_edge = 0;
  double crop_fraction = 0;
  bool has_global_view = false;  // The model takes the whole picture at one size, with or without tiles of it.
};
constexpr PictureClass picture_classes[] = {
    {.names = "ViT Segformer", .filter = Filter::bilinear},
    {.names = "Siglip Beit Blip DPT", .filter = Filter::bicubic},
    {.names = "DeiT", .filter = Filter::bicubic, .crops = true},
    {.names = "CLIP Bit", .filter = Filter::bicubic, .size_is_square = false, .crops = true},
    {.names = "MobileNetV1 MobileNetV2", .filter = Filter::bilinear, .size_is_square = false, .crops = true},
    {.names = "ConvNext", .filter = Filter::bicubic, .size_is_square = false, .crop_fraction = 0.875},
    {.names = "Detr ConditionalDetr DeformableDetr",
     .filter = Filter::bilinear,
     .size_is_square = false,
     .longest_edge = 1333},
    {.names = "Idefics3 SmolVLM", .filter = Filter::lanczos, .has_global_view = true},
    {.names = "RTDetr", .filter = Filter::bilinear, .normalizes = false},
};
constexpr PictureClass unknown_class{.filter = Filter::bilinear};

// Steps that change the pixels, and that ptec does not take.
constexpr const char* unsupported_steps[] = {"do_flip_channel_order", "include_top",  "rescale_offset",
                                             "keep_aspect_ratio",     "do_thumbnail", "do_image_splitting"};

// An object's keys. Null counts as no value.
class Keys {
 public:
  explicit Keys(const JsonValue& object) : object_(&object) {}

  const JsonValue* find(const char* key) const {
    const auto found = object_->find(key);
    return found == object_->end() || found->is_null() ? nullptr : &*found;
  }
  // A whole processor's file has each part's keys in an object of their own.
  Keys part(const char* key) const { return find(key) && find(key)->is_object() ? Keys(*find(key)) : *this; }
  bool flag(const char* key, bool fallback) const {
    if (!find(key)) return fallback;
    require(find(key)->is_boolean(), "{} is neither true nor false", key);
    return find(key)->get<bool>();
  }
  double number(const char* key, double fallback) const { return find(key) ? number_in(*find(key), key) : fallback; }
  int64_t count(const char* key, int64_t fallback = 0) const {
    return find(key) ? count_in(*find(key), key) : fallback;
  }
  std::string text(const char* key) const {
    return find(key) && find(key)->is_string() ? find(key)->get<std::string>() : "";
  }

  static double number_in(const JsonValue& value, const char* key) {
    require(value.is_number() && std::abs(value.get<double>()) <= largest_number, "{} is no usable number", key);
    return value.get<double>();
  }
  static int64_t count_in(const JsonValue& value, const char* key) {
    require(number_in(value, key) >= 1, "{} is less than 1", key);
    return value.get<int64_t>();
  }

 private:
  const JsonValue* object_;
};

JsonValue parse_object(const Bytes& json) {
  JsonValue root = JsonValue::parse(json.text(), nullptr, false);
  if (!root.is_object()) throw Error("it is not a JSON object").help("mend it, or download it again");
  return root;
}

std::string class_name(const Keys& keys) {
  const std::string name = keys.text("image_processor_type");
  return name.empty() ? keys.text("feature_extractor_type") : name;
}

const PictureClass& class_called(const std::string& name) {
  const std::string stem = name.substr(0, std::min(name.find("ImageProcessor"), name.find("FeatureExtractor")));
  for (const PictureClass& known : picture_classes)
    if (std::ranges::count(split(known.names, ' '), stem) > 0) return known;
  return unknown_class;
}

Extent extent_in(const JsonValue& value, const char* key) {
  if (value.is_array() && value.size() == 2) return {Keys::count_in(value[0], key), Keys::count_in(value[1], key)};
  if (!value.is_object()) return {Keys::count_in(value, key), Keys::count_in(value, key)};
  const Extent extent{Keys(value).count("height"), Keys(value).count("width")};
  require(extent.height > 0 && extent.width > 0, "{} has neither a height and a width nor a shortest_edge", key);
  return extent;
}

Filter filter_of(const Keys& keys, Filter fallback) {
  constexpr Filter by_pillow_number[] = {Filter::nearest, Filter::lanczos, Filter::bilinear, Filter::bicubic};
  if (!keys.find("resample")) return fallback;
  const double number = keys.number("resample", 0);
  require(number >= 0 && number <= 3, "resample is {}, and ptec has Pillow's filters 0 to 3", number);
  return by_pillow_number[static_cast<int>(number)];
}

void read_size(const Keys& keys, const JsonValue& size, const PictureClass& type, picture::Framing& framing) {
  const bool is_edge = !type.size_is_square || keys.find("crop_pct") || keys.find("max_size");
  if (size.is_number() && is_edge) {
    framing.shortest_edge = Keys::count_in(size, "size");
    framing.longest_edge = keys.count("max_size", type.longest_edge);
  } else if (size.is_object() && Keys(size).find("shortest_edge")) {
    framing.shortest_edge = Keys(size).count("shortest_edge");
    framing.longest_edge = Keys(size).count("longest_edge");
  } else {
    framing.exact = extent_in(size, "size");
  }
}

// The size is then that of the crop. From 384 up, ConvNeXt is evaluated on the whole picture.
void apply_crop_fraction(double fraction, bool is_convnext, picture::Framing& framing) {
  constexpr int64_t least_uncropped = 384;
  require(fraction >= 0.01 && fraction <= 1, "crop_pct cannot be {}", fraction);
  const int64_t edge = std::exchange(framing.shortest_edge, 0);
  if (is_convnext && edge >= least_uncropped) {
    framing.exact = {edge, edge};
    return;
  }
  framing.shortest_edge = static_cast<int64_t>(static_cast<double>(edge) / fraction);
  framing.frame = {edge, edge};
}

picture::Framing framing_of(const Keys& keys, const PictureClass& type) {
  picture::Framing framing{.filter = filter_of(keys, type.filter), .scales = keys.flag("do_resize", true)};
  if (type.has_global_view) return framing;
  if (const JsonValue* size = keys.find("size"); size && framing.scales) read_size(keys, *size, type, framing);
  if (const double fraction = keys.number("crop_pct", type.crop_fraction); fraction != 0 && framing.shortest_edge > 0)
    apply_crop_fraction(fraction, type.crop_fraction > 0, framing);
  if (const JsonValue* crop = keys.find("crop_size"); crop && keys.flag("do_center_crop", type.crops))
    framing.frame = extent_in(*crop, "crop_size");
  if (framing.frame != Extent{}) framing.fit = picture::Fit::crop;
  return framing;
}

std::array<double, 3> channels_in(const JsonValue& value, const char* key) {
  require(!value.is_array() || value.size() == 1 || value.size() == 3, "{} has neither one number nor three", key);
  std::array<double, 3> channels{};
  for (size_t c = 0; c < 3; ++c) channels[c] = Keys::number_in(value.is_array() ? value[c % value.size()] : value, key);
  return channels;
}

std::optional<PixelScaling> scaling_of(const Keys& keys, const PictureClass& type) {
  PixelScaling scaling;
  if (keys.flag("do_normalize", type.normalizes)) {
    const JsonValue *mean = keys.find("image_mean"), *deviation = keys.find("image_std");
    if (!mean || !deviation) return std::nullopt;
    scaling = {channels_in(*mean, "image_mean"), channels_in(*deviation, "image_std")};
  }
  // Its mean and deviation are of bytes times this factor.
  const double factor = keys.flag("do_rescale", true) ? keys.number("rescale_factor", 1.0 / 255) : 1;
  for (size_t c = 0; c < 3; ++c) {
    require(factor > 0 && scaling.deviation[c] > 0, "rescale_factor and image_std must be positive");
    scaling.mean[c] /= factor * 255;
    scaling.deviation[c] /= factor * 255;
  }
  return scaling;
}

// As timm's transform for evaluation.
ForPictures from_timm(const Keys& keys) {
  const JsonValue *size = keys.find("input_size"), *mean = keys.find("mean"), *deviation = keys.find("std");
  require(size && size->is_array() && size->size() == 3 && mean && deviation, "it lacks input_size, mean or std");
  const std::string mode = keys.text("crop_mode");
  require(mode.empty() || mode == "center" || mode == "squash", "crop_mode is {}, which ptec does not do", mode);
  const auto* const filter = std::ranges::find(picture::filter_names, keys.text("interpolation"));
  const double fraction = keys.number("crop_pct", 0.875);
  require(fraction >= 0.01 && fraction <= 2, "crop_pct cannot be {}", fraction);
  const auto uncropped = [&](int64_t edge) { return static_cast<int64_t>(static_cast<double>(edge) / fraction); };

  picture::Framing framing{.fit = picture::Fit::crop, .filter = Filter::bicubic, .centres_as_torchvision = true};
  if (filter != std::end(picture::filter_names)) framing.filter = static_cast<Filter>(filter - picture::filter_names);
  framing.frame = {Keys::count_in((*size)[1], "input_size"), Keys::count_in((*size)[2], "input_size")};
  if (mode == "squash")
    framing.exact = {uncropped(framing.frame.height), uncropped(framing.frame.width)};
  else
    framing.shortest_edge = uncropped(std::max(framing.frame.height, framing.frame.width));
  const PixelScaling scaling{channels_in(*mean, "mean"), channels_in(*deviation, "std")};
  require(std::ranges::min(scaling.deviation) > 0, "std must be positive");
  return {framing, scaling, ""};
}

}  // namespace

bool is_timm_config(const Bytes& json) {
  const JsonValue root = JsonValue::parse(json.text(), nullptr, false);
  return root.contains("architecture") && (root.contains("pretrained_cfg") || root.contains("input_size"));
}

ForPictures for_pictures(const Bytes& json) {
  const JsonValue root = parse_object(json);
  if (is_timm_config(json)) return from_timm(Keys(root).part("pretrained_cfg"));
  const Keys keys = Keys(root).part("image_processor");
  require(!keys.find("sampling_rate"), "it is for sound, not for pictures");
  const PictureClass& type = class_called(class_name(keys));
  for (const char* step : unsupported_steps)
    require(type.has_global_view || !keys.flag(step, false), "it asks for {}, which ptec does not do", step);
  return {framing_of(keys, type), scaling_of(keys, type), type.names.empty() ? class_name(keys) : ""};
}

ForSound for_sound(const Bytes& json) {
  const JsonValue root = parse_object(json);
  const Keys keys = Keys(root).part("feature_extractor");
  ForSound config{.rate = keys.count("sampling_rate"), .type = class_name(keys)};
  require(config.rate > 0, "it has no sampling_rate, so it is not for sound");
  require(keys.number("padding_value", 0) == 0 && keys.text("padding_side") != "left",
          "it pads with something other than zeros at the end, which ptec does not do");
  config.masks_padding = keys.flag("return_attention_mask", false);
  if (config.type == "WhisperFeatureExtractor") {
    config.features = Features::log_mel;
    config.mel = {config.rate, keys.count("n_fft", config.mel.window), keys.count("hop_length", config.mel.hop),
                  keys.count("feature_size", config.mel.bins)};
    config.mel_frames = keys.count("chunk_length", 30) * config.rate / config.mel.hop;
  } else if (config.type == "Wav2Vec2FeatureExtractor" || (config.type.empty() && keys.count("feature_size", 1) == 1)) {
    config.features = keys.flag("do_normalize", true) ? Features::normalized : Features::wave;
  }
  return config;
}

}  // namespace ptec::preprocessor
