#include "api/transcribe.h"

#include <algorithm>
#include <cmath>

#include "api/input_files.h"
#include "base/file.h"
#include "compiler/open.h"
#include "formats/samples/log_mel.h"
#include "formats/samples/sound.h"
#include "runtime/transcription.h"

namespace ptec::inline api {
namespace {

sound::Stream open_recording(const std::string& path) {
  const Bytes file = map_file(path);
  return within(path, [&] { return sound::Stream(file, sound::MelOptions().rate); });
}

}  // namespace

struct Transcriber::Instance {
  InputFiles files;
  WhisperRunner whisper;
  Speller spell;
};

Transcriber::Transcriber(const std::string& path, Speller spell, const CompileOptions& options, int threads)
    : instance_(new Instance{model_files(path, options.load.weights), open_whisper(path, options, threads),
                             std::move(spell)}) {}

Transcriber::Transcriber(Transcriber&&) noexcept = default;
Transcriber& Transcriber::operator=(Transcriber&&) noexcept = default;
Transcriber::~Transcriber() = default;

Transcript Transcriber::transcribe(const std::string& file, const TranscribeOptions& options) {
  InputFiles files = instance_->files;
  files.add(file);
  sound::Stream stream = open_recording(file);
  const auto next = [&] { return within(file, [&] { return stream.next(); }); };
  files.require_unchanged();
  Transcript result =
      files.guard([&] { return transcribe_sound(instance_->whisper, instance_->spell, next, options); });
  result.file = file;
  return result;
}

Transcript Transcriber::transcribe(std::span<const float> wave, const TranscribeOptions& options) {
  instance_->files.require_unchanged();
  require(std::ranges::all_of(wave, [](float x) { return std::isfinite(x); }), "the sound holds a NaN or an infinity");
  const auto next = [&] {
    const std::span<const float> block = wave.first(std::min<size_t>(wave.size(), sound::MelOptions().rate));
    wave = wave.subspan(block.size());
    return std::vector(block.begin(), block.end());
  };
  return transcribe_sound(instance_->whisper, instance_->spell, next, options);
}

std::vector<std::string> recordings(const std::vector<std::string>& paths, const SampleOptions::Listener& say) {
  std::vector<std::string> files;
  for (const SampleFile& file : find_samples(paths, say)) {
    open_recording(file.path);
    files.push_back(file.path);
  }
  return files;
}

}  // namespace ptec::inline api
