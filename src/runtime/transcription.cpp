#include "runtime/transcription.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/stopwatch.h"
#include "formats/samples/log_mel.h"

namespace ptec::inline runtime {
namespace {

constexpr int64_t speech_rate = sound::MelOptions().rate;
// The encoder has a frame, and the vocabulary a timestamp, for every two hops.
constexpr int64_t timestamp_samples = 2 * sound::MelOptions().hop;
// What is left after the last segment holds no word if it is shorter than this.
constexpr int64_t shortest_rest = speech_rate / 10;
// A few steps of 16-bit sound. Whisper makes words up for such silence, and is often sure of them.
constexpr float silent_peak = 2e-4F;

// "en" for <|en|>.
std::string language_code(const Speller& spell, int64_t token) {
  std::string code = spell({token});
  if (!code.starts_with("<|") || !code.ends_with("|>") || code.size() <= 4)
    throw Error("the tokenizer does not have a language as token {}, as the model does", token)
        .help("use the tokenizer that belongs to this model");
  return code.substr(2, code.size() - 4);
}

class Transcription {
 public:
  Transcription(WhisperRunner& whisper, const Speller& spell, const TranscribeOptions& options)
      : whisper_(whisper),
        rules_(whisper.rules()),
        spell_(spell),
        options_(options),
        asked_(window_options(rules_, spell, options)) {}

  Transcript run(const SoundSource& next) {
    const int64_t window = whisper_.window_samples();
    std::vector<float> pending;
    for (bool ended = false;;) {
      while (!ended && std::ssize(pending) <= window) {
        const std::vector<float> block = next();
        pending.insert(pending.end(), block.begin(), block.end());
        ended = block.empty();
      }
      if (pending.empty() || (start_ > 0 && std::ssize(pending) < shortest_rest)) break;
      // Only timestamps tell where a window may end without cutting a word.
      asked_.timestamps |= std::ssize(pending) > window;
      length_ = std::min<int64_t>(std::ssize(pending), window);
      const int64_t done = hear(std::span(pending).first(length_));
      pending.erase(pending.begin(), pending.begin() + done);
      start_ += done;
    }
    result_.duration = seconds(start_ + std::ssize(pending));
    if (rules_.languages.empty()) result_.language = "en";
    if (asked_.language) result_.language = language_code(spell_, *asked_.language);
    return result_;
  }

 private:
  static double seconds(int64_t samples) { return static_cast<double>(samples) / speech_rate; }

  // Returns how many of the samples are done with.
  int64_t hear(std::span<const float> wave) {
    if (std::ranges::all_of(wave, [](float x) { return std::abs(x) < silent_peak; })) return length_;
    const HeardWindow heard = whisper_.decode(whisper_.encode(whisper_.features(wave)), asked_);
    if (heard.is_silent) return length_;
    asked_.language = heard.language;
    if (asked_.timestamps) return add_timed(heard.tokens);
    add_segment(0, length_, heard.tokens);
    return length_;
  }

  // A segment that the window cuts short is left for the next, which starts where the last whole one ends.
  int64_t add_timed(const Ints& tokens) {
    Ints text;
    int64_t begin = 0, last_end = 0;
    bool is_open = false;
    for (const int64_t token : tokens) {
      if (!rules_.is_timestamp(token)) {
        text.push_back(token);
        continue;
      }
      const int64_t time = std::min((token - rules_.first_timestamp()) * timestamp_samples, length_);
      is_open = text.empty();
      if (!is_open) {
        add_segment(begin, time, std::exchange(text, {}));
        last_end = time;
      }
      begin = time;
    }
    if (is_open && last_end > 0) return last_end;
    add_segment(begin, length_, text);
    return length_;
  }

  void add_segment(int64_t begin, int64_t end, Ints tokens) {
    std::erase_if(tokens, [&](int64_t token) { return !rules_.is_text(token); });
    const std::string text = tokens.empty() ? "" : spell_(tokens);
    if (text.find_first_not_of(' ') == std::string::npos) return;
    result_.segments.push_back({seconds(start_ + begin), seconds(start_ + end), text, tokens});
    if (options_.on_segment) options_.on_segment(result_.segments.back());
  }

  WhisperRunner& whisper_;
  const WhisperRules& rules_;
  const Speller& spell_;
  const TranscribeOptions& options_;
  WindowOptions asked_;
  int64_t start_ = 0, length_ = 0;  // Of the window, in samples.
  Transcript result_;
};

}  // namespace

WindowOptions window_options(const WhisperRules& rules, const Speller& spell, const TranscribeOptions& options) {
  WindowOptions window{.translate = options.translate, .timestamps = options.timestamps};
  std::string wanted = options.language;
  std::ranges::transform(wanted, wanted.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (rules.languages.empty() && (options.translate || (!wanted.empty() && wanted != "en")))
    throw Error("the model knows only English").help("use a multilingual one, whose name does not end in .en");
  if (rules.languages.empty() || wanted.empty()) return window;
  std::vector<std::string> codes;
  for (const int64_t token : rules.languages) codes.push_back(language_code(spell, token));
  const auto found = std::ranges::find(codes, wanted);
  if (found == codes.end())
    throw Error("the model knows no language called {}", options.language).help("choose one of {}", join(codes));
  window.language = rules.languages[found - codes.begin()];
  return window;
}

Transcript transcribe_sound(WhisperRunner& whisper, const Speller& spell, const SoundSource& next,
                            const TranscribeOptions& options) {
  const Stopwatch watch;
  Transcript result = Transcription(whisper, spell, options).run(next);
  result.seconds = watch.seconds();
  return result;
}

}  // namespace ptec::inline runtime
