// Speech as text, by Whisper on ptec's own engine.
#pragma once

#include <memory>
#include <span>

#include "api/compile.h"
#include "runtime/transcribe_options.h"

namespace ptec::inline api {

// It serves one caller at a time.
class Transcriber {
 public:
  // `path` is a Whisper checkpoint's folder, or the program that was compiled from one. The first is quantized as
  // compile() would, if the options have a scheme. 0 threads means every CPU.
  Transcriber(const std::string& path, Speller spell, const CompileOptions& options = {}, int threads = 0);
  Transcriber(Transcriber&&) noexcept;
  Transcriber& operator=(Transcriber&&) noexcept;
  ~Transcriber();

  // A WAV or FLAC file of any length, which is read as it is needed.
  Transcript transcribe(const std::string& file, const TranscribeOptions& options = {});
  // One channel at 16 kHz, from -1 to 1.
  Transcript transcribe(std::span<const float> wave, const TranscribeOptions& options = {});

 private:
  struct Instance;
  std::unique_ptr<Instance> instance_;
};

// The paths, with each folder replaced by the recordings under it. Refuses a file that does not begin as one does.
std::vector<std::string> recordings(const std::vector<std::string>& paths, const SampleOptions::Listener& say);

}  // namespace ptec::inline api
