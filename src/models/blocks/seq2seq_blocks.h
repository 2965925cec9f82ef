// The blocks of models with an encoder and a decoder.
#pragma once

#include "models/blocks/blocks.h"

namespace ptec::inline models {

// seq2seq_caches.cpp

// Cross-attention keeps its keys and values in caches, which a call at position 0 fills. A later call does only the
// first frame again, as that costs next to nothing and needs no branch.
struct EncoderFrames {
  Size count;       // Of them all.
  Value fresh;      // Those that this call projects: [1, n, width].
  Value positions;  // Theirs.
};
// `encoded` is the encoder's output, and `decoder.positions` is set.
EncoderFrames encoder_frames(DecoderContext& decoder, Value encoded);
// The keys or values of all frames. `projected` has those of the fresh ones, with its heads split.
Value cross_cache(DecoderContext& decoder, const std::string& name, Value projected, const EncoderFrames& frames);

// sound.cpp
// From [length, channels] to [1, windows, taps * channels], for a convolution that is done as a linear layer.
Value sliding_windows(Value x, int64_t taps, int64_t stride);
// Whisper's spectrogram, [1, bins, frames], of a wave that is first padded with zeros to that many hops.
Value log_mel_spectrogram(Value wave, int64_t bins, int64_t frames);

}  // namespace ptec::inline models
