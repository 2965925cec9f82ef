#include <cmath>
#include <numbers>

#include "formats/samples/log_mel.h"
#include "models/blocks/seq2seq_blocks.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

// A row of cosines for each frequency and then a row of sines for each, under a Hann window.
Tensor fourier_basis(int64_t length) {
  const int64_t frequencies = length / 2 + 1;
  const std::vector<double> window = sound::hann_window(length);
  std::vector<double> basis(2 * frequencies * length);
  for (int64_t row = 0; row < frequencies; ++row)
    for (int64_t k = 0; k < length; ++k) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(row * k % length) / static_cast<double>(length);
      basis[row * length + k] = window[k] * std::cos(angle);
      basis[(frequencies + row) * length + k] = window[k] * std::sin(angle);
    }
  return Tensor::of(DType::f32, {2 * frequencies, length}, basis);
}

Tensor mel_matrix(const sound::MelOptions& mel) {
  std::vector<double> weights;
  for (const std::vector<double>& filter : sound::mel_filters(mel))
    weights.insert(weights.end(), filter.begin(), filter.end());
  return Tensor::of(DType::f32, {mel.bins, mel.window / 2 + 1}, weights);
}

// Each window is centred on the start of its hop, and the wave is mirrored where one overhangs it.
Value centred_windows(Value wave, const sound::MelOptions& mel) {
  const int64_t before = mel.window / 2, after = before - mel.hop;
  const Value head = flip(slice(wave, 0, 1, before), 0),
              tail = flip(slice(wave, 0, wave.size(0) - 1 - after, after), 0);
  return sliding_windows(unsqueeze(concat({head, wave, tail}, 0), 1), mel.window, mel.hop);
}

}  // namespace

Value sliding_windows(Value x, int64_t taps, int64_t stride) {
  const int64_t length = x.size(0).value(), channels = x.size(1).value();
  const int64_t windows = (length - taps) / stride + 1, pieces = ceil_div(taps, stride), steps = windows + pieces - 1;
  // With a row for each step, a window is a few neighbouring rows, and no slice needs a stride.
  const Value rows = reshape(pad(x, 0, 0, steps * stride - length), {1, steps, stride * channels});
  Values parts;
  for (int64_t k = 0; k < pieces; ++k)
    parts.push_back(slice(slice(rows, 1, k, windows), 2, 0, std::min(stride, taps - k * stride) * channels));
  return concat(parts, 2);
}

Value log_mel_spectrogram(Value wave, int64_t bins, int64_t frames) {
  const sound::MelOptions mel{.bins = bins};
  const int64_t frequencies = mel.window / 2 + 1;
  Graph& graph = wave.graph();
  graph.set_origin(Origin{"feature_extractor", "aten.stft.default"});
  const Value windows = centred_windows(pad(wave, 0, 0, frames * mel.hop - wave.size(0)), mel);
  const Value spectrum = linear(windows, constant(graph, fourier_basis(mel.window))), squares = spectrum * spectrum;
  const Value powers = slice(squares, 2, 0, frequencies) + slice(squares, 2, frequencies, frequencies);
  graph.set_origin(Origin{"feature_extractor", "aten.matmul.default"});
  const Value bands = linear(powers, constant(graph, mel_matrix(mel)));
  graph.set_origin(Origin{"feature_extractor", "aten.log10.default"});
  const Value levels = unary(Unary::log10, clamp(bands, sound::least_power, INFINITY));
  const Value quietest = reduce(Reduce::max, levels, {1, 2}) - sound::dynamic_range;
  return transpose((maximum(levels, quietest) + 4) / 4, 1, 2);
}

}  // namespace ptec::inline models
