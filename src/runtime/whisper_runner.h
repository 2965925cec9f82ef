// Whisper on one window of sound, which is 30 s in every released model.
#pragma once

#include "runtime/runner.h"
#include "runtime/whisper_rules.h"

namespace ptec::inline runtime {

struct WindowOptions {
  std::optional<int64_t> language;  // Its token. Without one, it is detected.
  bool translate = false, timestamps = false;
};

struct HeardWindow {
  Ints prompt, tokens;              // The second is without the stop token.
  std::optional<int64_t> language;  // Nothing from a model that knows only English.
  bool is_silent = false;           // The tokens are then made up.
};

class WhisperRunner {
 public:
  // Of the methods `encoder` and `text_decoder`.
  WhisperRunner(Runner encoder, Runner decoder);

  const WhisperRules& rules() const { return rules_; }
  int64_t window_samples() const;
  // Of at most that many samples.
  Tensor features(std::span<const float> wave) const;
  Tensor encode(const Tensor& features);
  HeardWindow decode(const Tensor& encoded, const WindowOptions& options);

 private:
  struct Draft {
    Ints tokens;
    double mean_log_probability = 0;
  };
  std::vector<float> step(const Tensor& encoded, int64_t token, int64_t position);
  // `logits` are those after the prompt, which has `position` tokens.
  Draft write(const Tensor& encoded, std::vector<float> logits, int64_t position, bool timestamps, double temperature);
  bool is_looping(const Ints& tokens) const;

  Runner encoder_, decoder_;
  WhisperRules rules_;
};

// Refuses a method that is not one of Whisper's.
void require_whisper(const Method& method);

}  // namespace ptec::inline runtime
