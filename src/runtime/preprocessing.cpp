#include "runtime/preprocessing.h"

#include <algorithm>
#include <cmath>

#include "base/file.h"
#include "base/text.h"
#include "formats/samples/sound.h"

namespace ptec::inline runtime {
namespace {

using picture::Extent;
using picture::Fit;
using picture::Framing;

// `folder` is empty or ends in a slash. Newer releases of transformers save a whole processor under the second name.
std::string config_in(const std::string& folder) {
  for (const char* name : {"preprocessor_config.json", "processor_config.json"})
    if (file_exists(folder + name)) return folder + name;
  const std::string timm = folder + "config.json";
  return file_exists(timm) && preprocessor::is_timm_config(map_file(timm)) ? timm : "";
}

// Empty if there is none.
std::string config_path(const SampleOptions& options) {
  const std::string& given = options.preprocessor;
  if (given == "none") return "";
  if (!given.empty()) {
    const std::string path = is_folder(given) ? config_in(given + '/') : given;
    require(!path.empty(), "the folder {} has no preprocessor_config.json", given);
    return path;
  }
  std::string found;
  for (const std::string& folder : options.folders) {
    const std::string path = config_in(folder);
    if (found.empty()) found = path;
    if (!path.empty() && map_file(path).text() != map_file(found).text())
      throw Error("{} and {} differ", found, path).help("choose one with --preprocessor");
  }
  return found;
}

template <class Config>
Config read_config_file(const std::string& path, Config (*read)(const Bytes&)) {
  const Bytes json = map_file(path);
  try {
    return read(json);
  } catch (Error& error) {
    if (error.remedy.empty())
      error.remedy = "name another with --preprocessor, or add --preprocessor none and use flags";
    throw error.within(path);
  }
}

template <class Choice>
Choice choice_called(std::span<const std::string_view> names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw Error("there is no choice called {}", name).help("choose one of {}", join(names));
  return static_cast<Choice>(found - names.begin());
}

Extent extent_given(const std::vector<int64_t>& sizes, const char* flag) {
  constexpr int64_t longest_edge = 1 << 20;
  if (sizes.size() > 2 || std::ranges::any_of(sizes, [](int64_t size) { return size < 1 || size > longest_edge; }))
    throw Error("{} cannot be {}", flag, join(sizes, "x")).help("give one edge, or a height and a width");
  return {sizes.front(), sizes.back()};
}

std::array<double, 3> channels_given(const std::vector<double>& numbers, const char* flag, double least) {
  require(numbers.size() == 1 || numbers.size() == 3, "{} takes one number or three, not {}", flag, numbers.size());
  if (!std::ranges::all_of(numbers, [&](double x) { return x >= least && x <= 1; }))
    throw Error("{} cannot be {}", flag, join(numbers, ","))
        .help("it is for pixels from 0 to 1, so divide one for bytes by 255");
  return {numbers.front(), numbers[numbers.size() / 2], numbers.back()};
}

std::optional<PixelScaling> scaling_given(const SampleOptions& options, const std::optional<PixelScaling>& in_config) {
  constexpr double least_deviation = 1e-6;
  const std::optional<PixelScaling> known = options.folded ? options.folded : in_config;
  if (options.mean.empty() && options.deviation.empty()) return known;
  if (!known && (options.mean.empty() || options.deviation.empty()))
    throw Error("only one of --mean and --std is given").help("give both");
  PixelScaling scaling = known.value_or(PixelScaling{});
  if (!options.mean.empty()) scaling.mean = channels_given(options.mean, "--mean", 0);
  if (!options.deviation.empty()) scaling.deviation = channels_given(options.deviation, "--std", least_deviation);
  if (options.folded && scaling != *options.folded)
    throw Error("the program has the {} folded in", scaling_text(*options.folded)).help("leave --mean and --std out");
  return scaling;
}

// A model that was exported at another size than the file's crop still sees the same share of the picture.
void scale_to_model(Framing& framing, Extent size) {
  if (framing.frame == Extent{} || size.height == 0 || size.width == 0) return;
  const bool by_height = size.height * framing.frame.width >= size.width * framing.frame.height;
  const int64_t to = by_height ? size.height : size.width;
  const int64_t from = by_height ? framing.frame.height : framing.frame.width;
  for (int64_t* edge : {&framing.shortest_edge, &framing.longest_edge, &framing.exact.height, &framing.exact.width})
    *edge = ceil_div(*edge * to, from);
}

Framing framing_given(const SampleOptions& options, Framing framing, Extent size, bool has_mask) {
  const bool is_fixed = size.height > 0 && size.width > 0;
  scale_to_model(framing, size);
  if (!options.resize.empty() || (!options.fit.empty() && is_fixed)) framing = {.filter = framing.filter};
  const bool has_edges = framing.exact == Extent{};
  if (has_mask && has_edges && framing.fit == Fit::stretch) framing.fit = Fit::pad;
  if (!options.resize.empty()) {
    const Extent edges = extent_given(options.resize, "--resize");
    if (options.resize.size() == 1)
      framing.shortest_edge = edges.height;
    else
      framing.exact = edges;
    if (!has_mask) framing.fit = Fit::crop;
    framing.centres_as_torchvision = true;
  }
  if (!options.crop.empty()) {
    framing.frame = extent_given(options.crop, "--crop");
    if (is_fixed && framing.frame != size)
      throw Error("the model takes pictures of {}x{}, which --crop is not", size.height, size.width)
          .help("leave --crop out");
    framing.fit = Fit::crop;
    framing.scales = false;
  }
  if (!options.fit.empty()) framing.fit = choice_called<Fit>(picture::fit_names, options.fit);
  if (!options.resample.empty())
    framing.filter = choice_called<picture::Filter>(picture::filter_names, options.resample);
  if (size.height > 0) framing.frame.height = size.height;
  if (size.width > 0) framing.frame.width = size.width;
  // Stretching goes to the frame in one step.
  if (framing.fit == Fit::stretch && is_fixed) return {.frame = size, .filter = framing.filter};
  return framing;
}

}  // namespace

std::string scaling_text(const PixelScaling& scaling) {
  const auto text = [](const std::array<double, 3>& x) {
    return fmt::format("{:.4g},{:.4g},{:.4g}", x[0], x[1], x[2]);
  };
  return fmt::format("mean {} and deviation {}", text(scaling.mean), text(scaling.deviation));
}

const PixelScaling& PictureSettings::known_scaling() const {
  if (!scaling)
    throw Error("nothing says how the model wants its pixels scaled")
        .note("for pixels from 0 to 1, that is --mean 0 --std 1")
        .note("for ImageNet's, it is --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225")
        .help("add --mean and --std, or put the model's preprocessor_config.json beside it");
  return *scaling;
}

PictureSettings picture_settings(const SampleOptions& options, Extent size, bool has_mask) {
  const std::string path = config_path(options);
  preprocessor::ForPictures config;
  if (!path.empty()) config = read_config_file(path, preprocessor::for_pictures);
  if (!config.unknown_type.empty())
    options.say(fmt::format("{} is for {}, of which ptec follows only the size, crop, filter, mean and deviation", path,
                            config.unknown_type),
                true);
  return {framing_given(options, config.framing, size, has_mask), scaling_given(options, config.scaling),
          path.empty() ? "" : ", after " + path};
}

PixelScaling scaling_to_fold(const SampleOptions& options) {
  const PictureSettings settings = picture_settings(options, {}, false);
  const PixelScaling& scaling = settings.known_scaling();
  options.say(fmt::format("the program takes RGB bytes, and applies the {}{}", scaling_text(scaling), settings.source),
              false);
  return scaling;
}

SoundSettings sound_settings(const SampleOptions& options) {
  SoundSettings settings;
  if (const std::string path = config_path(options); !path.empty()) {
    settings = {read_config_file(path, preprocessor::for_sound), ", after " + path};
    if (!settings.features && options.sound_features.empty())
      throw Error("{}: ptec cannot make the features that it asks for ({})", path, settings.type)
          .help("save what the feature extractor gives, with torch.save or numpy.savez");
  }
  if (!options.sound_features.empty())
    settings.features = choice_called<preprocessor::Features>(preprocessor::feature_names, options.sound_features);
  if (options.sample_rate != 0) settings.rate = options.sample_rate;
  if (settings.rate == 0 && settings.features == preprocessor::Features::log_mel) settings.rate = settings.mel.rate;
  if (settings.rate == 0)
    throw Error("nothing says at what rate the model takes sound")
        .help("add --sample-rate, or put the model's preprocessor_config.json beside it");
  require(settings.rate >= sound::lowest_rate && settings.rate <= sound::highest_rate, "the sample rate cannot be {}",
          settings.rate);
  settings.mel.rate = settings.rate;
  return settings;
}

}  // namespace ptec::inline runtime
