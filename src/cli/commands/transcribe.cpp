#include "api/transcribe.h"

#include "base/text.h"
#include "cli/flags.h"
#include "cli/text.h"

namespace ptec::cli {
namespace {

// As it comes: a line for each segment, or without timestamps one line for them all.
void print_transcript(Transcriber& transcriber, const std::string& file, TranscribeOptions options, Console& console) {
  bool is_first = true;
  options.on_segment = [&](const Transcript::Segment& segment) {
    const size_t skipped = std::exchange(is_first, false) ? segment.text.find_first_not_of(' ') : 0;
    console.print(options.timestamps ? segment.line() + '\n' : segment.text.substr(skipped));
  };
  const Transcript result = transcriber.transcribe(file, options);
  if (!options.timestamps) console.print("\n");
  if (result.segments.empty()) console.tell(fmt::format("warning: no speech was found in {}\n", printable(file)));
}

Status transcribe_command(Call& call) {
  std::string model;
  std::vector<std::string> paths;
  Text text(call);
  TranscribeOptions options;
  CompileOptions loading;
  int threads = 0;
  call.add("model", "MODEL", "A Whisper checkpoint's folder or hub name, or its .pte", model).required();
  call.add("files", "FILE", "WAV or FLAC recordings of any length, or folders of them", paths).required();
  call.add("--language", "CODE", "What is spoken, such as en or fr; the default is to detect it", options.language);
  call.add("--translate", "Write it in English", options.translate);
  call.add("--timestamps", "Give each segment's start and end", options.timestamps);
  text.add_tokenizer_flag();
  add_threads(call, threads);
  add_options(call, load_options(loading.load));
  add_options(call, quantize_options(loading.quantize));
  call.parse();

  finish_options(call, loading);
  const std::vector<std::string> files = recordings(paths, loading.load.samples.say);
  model = text.fetch(model, loading.load);
  text.open();
  Transcriber transcriber(
      model, [&](const std::vector<int64_t>& tokens) { return text.spell(tokens); }, loading, threads);
  call.console.quiet = false;  // The text is all that it makes.
  for (const std::string& file : files) {
    if (call.console.json) {
      call.console.show(transcriber.transcribe(file, options));
      continue;
    }
    if (files.size() > 1) call.console.print(printable(file) + (options.timestamps ? ":\n" : ": "));
    print_transcript(transcriber, file, options, call.console);
  }
  return done;
}

const Command transcribe_entry{
    6,
    "transcribe",
    "Write down speech, with Whisper",
    transcribe_command,
    {{"openai/whisper-base talk.wav --timestamps", "Print each segment with its times"},
     {"whisper.pte talk.wav --tokenizer openai/whisper-base --language fr", "Use a program, and name the language"}}};

}  // namespace
}  // namespace ptec::cli
