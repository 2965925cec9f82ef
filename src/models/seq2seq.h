// What Whisper and T5 have in common: the methods `encoder` and `text_decoder`, as ExecuTorch's runners call them.
#pragma once

#include "formats/checkpoint/settings.h"
#include "ir/method.h"
#include "models/decoder_weights.h"

namespace ptec::inline models {

// The constant methods that ptec itself reads.
namespace seq2seq_constants {
inline constexpr const char *start = "decoder_start_token_id", *end = "get_eos_id", *context = "get_max_seq_len";
// Only Whisper has these.
inline constexpr const char *sample_rate = "get_sample_rate", *languages = "get_language_ids",
                            *transcribe = "get_transcribe_id", *translate = "get_translate_id",
                            *no_timestamps = "get_no_timestamps_id", *suppressed = "get_suppress_ids",
                            *suppressed_first = "get_begin_suppress_ids",
                            *latest_first_timestamp = "get_max_initial_timestamp_index";
}  // namespace seq2seq_constants

inline bool is_seq2seq(const Method& method) {
  return method.from_checkpoint && method.runner_constants.contains(seq2seq_constants::start);
}
inline bool takes_speech(const Method& method) {
  // Any program may have a constant for its sample rate.
  return method.runner_constants.contains(seq2seq_constants::sample_rate) &&
         method.runner_constants.contains(seq2seq_constants::start);
}

// Two of Whisper's methods are made from the other two, so that they have the same weights however those are quantized.
// From `encoder`: `encode`, which takes the wave.
Method with_log_mel(const Method& encoder);
// From `decode`: `text_decoder`, which takes one token, and its inputs in another order.
Method for_one_token(const Method& decode);

// The rest is for the families.
using Seq2SeqActivation = Value (*)(Value);
// By transformers' name, which is the value of `key`.
Seq2SeqActivation seq2seq_activation(const std::string& key, const std::string& name);
// For a reader that has asked for every key that transformers' model reads.
void ignore_other_keys(checkpoint::Settings& settings);
// Those that both runners ask for. `start` is config.json's first token. Refuses a checkpoint with an adapter.
std::map<std::string, Ints> seq2seq_runner_constants(const checkpoint::Checkpoint& checkpoint, int64_t start,
                                                     int64_t context);
// The head's own weight, or `table` if the file has none, or has that again.
Value head_weight(DecoderWeights& weights, const std::string& name, Value table);
// Seeded floats from -1 to 1, for an example.
Tensor example_noise(const Ints& sizes);

}  // namespace ptec::inline models
