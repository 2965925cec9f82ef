#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/pixel_scaling.h"

namespace ptec::inline runtime {

// How pictures and sound become a model's inputs. Whatever is set here overrides the preprocessor_config.json.
struct SampleOptions {
  std::string preprocessor;  // That file, or its folder. Empty looks in `folders`.

  std::vector<int64_t> resize;  // The shorter edge, or the height and the width.
  std::vector<int64_t> crop;    // Both edges, or the height and the width. The default is the model's size.
  std::string fit;              // In place of those two: "stretch", "crop", "pad" or "letterbox".
  std::string resample;         // "nearest", "bilinear", "bicubic" or "lanczos".
  // Of pixels from 0 to 1: one number, or one for each of red, green and blue.
  std::vector<double> mean, deviation;

  int64_t sample_rate = 0;
  std::string sound_features;  // "wave", "normalized" or "log-mel".

  // Hears how the files were read, and with `is_warning`, what was left out or lost.
  using Listener = std::function<void(const std::string& line, bool is_warning)>;
  Listener say = [](const std::string&, bool) {};

  // ptec fills these in.
  std::vector<std::string> folders;    // Those of the model and of the samples.
  std::optional<PixelScaling> folded;  // What a program that takes RGB bytes has in it.
};

// Passes each line on once, however often the samples are read.
SampleOptions::Listener without_repeats(SampleOptions::Listener listener);
// Adds the folder that a model or some samples are in, and the path itself if it is a folder.
void look_beside(SampleOptions& options, const std::string& path);

}  // namespace ptec::inline runtime
