// Recordings as samples for Whisper. Its decoder's are the float model's own transcripts of them.
#pragma once

#include "formats/checkpoint/words.h"
#include "quant/calibrate.h"
#include "quant/tasks/tasks.h"
#include "runtime/array.h"
#include "runtime/whisper_runner.h"

namespace ptec::inline compiler {

// Leaves the two methods as they are.
WhisperRunner whisper_runner(const Method& encoder, const Method& decode);

// The first few calls that transcribing the files would make of `decoder`, which is either of a checkpoint's two.
std::vector<Arrays> first_decoder_calls(const Source& decoder, const LoadOptions& options,
                                        const std::vector<std::string>& files);

class Clips {
 public:
  // `features` are samples for the encoder. `chunk` is the most tokens that `decode` takes.
  Clips(Samples features, WhisperRunner& exact, int64_t chunk);

  // For each clip by name: how many words float has, and that less the number that differ.
  std::vector<std::pair<std::string, Tally>> agreement(WhisperRunner& quantized, const checkpoint::Words& words) const;

  Samples for_encoder, for_decoder;

 private:
  std::vector<Ints> texts_;
};

}  // namespace ptec::inline compiler
