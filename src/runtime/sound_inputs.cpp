#include <algorithm>

#include "formats/samples/sound.h"
#include "models/seq2seq.h"
#include "runtime/media_inputs.h"
#include "runtime/preprocessing.h"

namespace ptec::inline runtime {
namespace {

using preprocessor::Features;

struct SoundReading {
  Tensors operator()(const Bytes& file) const {
    std::vector<float> wave = sound::read(file, settings.rate);
    if (std::ssize(wave) > longest)
      say(fmt::format("the model takes {:.4g} s of sound, so longer recordings are cut to that", seconds(longest)),
          true);
    const int64_t heard = std::min<int64_t>(std::ssize(wave), longest), length = std::max(heard, shortest);
    wave.resize(length);
    if (features == Features::normalized)
      sound::normalize(std::span(wave).first(settings.masks_padding || inputs.has_mask() ? heard : length));
    if (features == Features::log_mel) wave = sound::log_mel(wave, settings.mel);

    Ints sizes(inputs.type().rank(), 1);
    sizes.back() = length / step;
    if (features == Features::log_mel) sizes[sizes.size() - 2] = settings.mel.bins;
    std::vector<float> mask(sizes.back());
    std::fill_n(mask.begin(), std::min(ceil_div(heard, step), sizes.back()), 1);
    return inputs.with_mask(Tensor(DType::f32, sizes).assign(wave), Tensor(DType::f32, {sizes.back()}).assign(mask));
  }
  double seconds(int64_t samples) const { return static_cast<double>(samples) / static_cast<double>(settings.rate); }

  MediaInputs inputs;
  SoundSettings settings;
  Features features;
  SampleOptions::Listener say;
  int64_t step = 1;                   // Samples for each position of the input's last axis.
  int64_t shortest = 0, longest = 0;  // In samples.
};

void fit_wave(SoundReading& reading) {
  const Type& type = reading.inputs.type();
  if (type.rank() == 3 && type.size(1) != 1)
    throw reading.inputs.unsuitable("[batch, samples] or [batch, 1, samples], unless --sound-features is log-mel");
  reading.longest = type.size(-1).upper();
  reading.shortest = reading.inputs.port().at_most ? reading.inputs.fixed_size(-1) : type.size(-1).lower();
}

void fit_log_mel(SoundReading& reading) {
  const Type& type = reading.inputs.type();
  sound::MelOptions& mel = reading.settings.mel;
  if (type.rank() < 2 || !type.size(-2).is_static() || type.size(-2) == 1)
    throw reading.inputs.unsuitable("[batch, mel bins, frames] for its log-mel spectrogram");
  const bool has_config = !reading.settings.source.empty();
  if (!has_config) mel.bins = type.size(-2).value();
  if (type.size(-2) != mel.bins) throw reading.inputs.unsuitable(fmt::format("[batch, {}, frames]", mel.bins));
  const int64_t frames = std::clamp(reading.settings.mel_frames, type.size(-1).lower(), type.size(-1).upper());
  reading.step = mel.hop;
  reading.shortest = reading.longest = checked_mul(frames, mel.hop);
}

// One of its methods takes the spectrogram and another the wave, so no one config could serve both.
SoundSettings whisper_settings(int64_t rank) {
  SoundSettings settings;
  settings.rate = settings.mel.rate;
  settings.features = rank == 1 ? Features::wave : Features::log_mel;
  return settings;
}

}  // namespace

MediaReader sound_reader(const Method& method, const SampleOptions& options) {
  const MediaInputs inputs(method, "a recording");
  const int64_t rank = inputs.type().rank();
  if (!is_float(inputs.type().dtype) || rank < 1 || rank > 3)
    throw inputs.unsuitable("floats, as [batch, samples] or [batch, mel bins, frames]");
  const SoundSettings settings = takes_speech(method) ? whisper_settings(rank) : sound_settings(options);
  SoundReading reading{inputs, settings, settings.features.value_or(Features::wave), options.say};
  const bool is_spectrogram = reading.features == Features::log_mel;
  is_spectrogram ? fit_log_mel(reading) : fit_wave(reading);
  const std::string padding =
      reading.shortest == reading.longest ? fmt::format(", padded to {:.4g} s", reading.seconds(reading.shortest)) : "";
  options.say(fmt::format("sound: mono at {} Hz{}, features: {}{}", settings.rate, padding,
                          preprocessor::feature_names[static_cast<int>(reading.features)], settings.source),
              false);
  return {reading, rank > (is_spectrogram ? 2 : 1) ? inputs.batch() : 1};
}

}  // namespace ptec::inline runtime
