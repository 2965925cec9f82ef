#include "formats/samples/log_mel.h"

#include <algorithm>
#include <cmath>
#include <kissfft/kissfft.hh>
#include <numbers>
#include <numeric>

#include "base/error.h"

namespace ptec::sound {
namespace {

// Whisper's filters end here at any rate.
constexpr double highest_hertz = 8000;

// Slaney's scale is linear up to the knee, and above it has 27 mels for each factor of 6.4.
constexpr double knee_hertz = 1000, knee_mels = 15;
double log_per_mel() { return std::log(6.4) / 27; }
double hertz_at(double mels) {
  return mels < knee_mels ? mels / knee_mels * knee_hertz : knee_hertz * std::exp((mels - knee_mels) * log_per_mel());
}

float reflected(std::span<const float> wave, int64_t position) {
  const int64_t last = std::ssize(wave) - 1;
  return wave[position > last ? 2 * last - position : std::abs(position)];
}

}  // namespace

std::vector<std::vector<double>> mel_filters(const MelOptions& options) {
  const double highest_mels = knee_mels + std::log(highest_hertz / knee_hertz) / log_per_mel();
  const auto corner = [&](int64_t k) {
    return hertz_at(highest_mels * static_cast<double>(k) / static_cast<double>(options.bins + 1));
  };
  std::vector<std::vector<double>> filters(options.bins);
  for (int64_t bin = 0; bin < options.bins; ++bin) {
    const double low = corner(bin), peak = corner(bin + 1), high = corner(bin + 2);
    for (int64_t k = 0; k <= options.window / 2; ++k) {
      const double hertz = static_cast<double>(k * options.rate) / static_cast<double>(options.window);
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      filters[bin].push_back(std::max(height, 0.0) * 2 / (high - low));
    }
  }
  return filters;
}

std::vector<double> hann_window(int64_t length) {
  std::vector<double> window(length);
  for (int64_t k = 0; k < length; ++k)
    window[k] = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length));
  return window;
}

std::vector<float> log_mel(std::span<const float> wave, const MelOptions& options) {
  const int64_t frames = std::ssize(wave) / options.hop;
  require(frames > 0 && std::ssize(wave) > options.window / 2, "{} samples are too few for a spectrogram", wave.size());
  const std::vector<std::vector<double>> filters = mel_filters(options);
  const std::vector<double> window = hann_window(options.window);
  const kissfft<double> fft(options.window, false);
  std::vector<std::complex<double>> piece(options.window), spectrum(options.window);
  std::vector<double> powers(options.window / 2 + 1);
  std::vector<float> features(options.bins * frames, static_cast<float>(std::log10(least_power)));
  for (int64_t frame = 0; frame < frames; ++frame) {
    const int64_t start = frame * options.hop - options.window / 2;
    for (int64_t k = 0; k < options.window; ++k) piece[k] = window[k] * reflected(wave, start + k);
    // A short clip is mostly padding.
    if (std::ranges::all_of(piece, [](std::complex<double> x) { return x == 0.0; })) continue;
    fft.transform(piece.data(), spectrum.data());
    for (size_t k = 0; k < powers.size(); ++k) powers[k] = std::norm(spectrum[k]);
    for (int64_t bin = 0; bin < options.bins; ++bin) {
      const double power = std::inner_product(powers.begin(), powers.end(), filters[bin].begin(), 0.0);
      features[bin * frames + frame] = static_cast<float>(std::log10(std::max(power, least_power)));
    }
  }
  const float quietest = std::ranges::max(features) - dynamic_range;
  for (float& x : features) x = (std::max(x, quietest) + 4) / 4;
  return features;
}

}  // namespace ptec::sound
