// Sound of any length as text, a window at a time.
#pragma once

#include "runtime/transcribe_options.h"
#include "runtime/whisper_runner.h"

namespace ptec::inline runtime {

// The next few samples, or none once the sound has ended.
using SoundSource = std::function<std::vector<float>()>;

// Refuses a language or a task that the model does not know.
WindowOptions window_options(const WhisperRules& rules, const Speller& spell, const TranscribeOptions& options);
Transcript transcribe_sound(WhisperRunner& whisper, const Speller& spell, const SoundSource& next,
                            const TranscribeOptions& options);

}  // namespace ptec::inline runtime
