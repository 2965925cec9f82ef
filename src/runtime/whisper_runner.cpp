#include "runtime/whisper_runner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/process.h"
#include "formats/samples/log_mel.h"
#include "models/seq2seq.h"
#include "runtime/sampler.h"

namespace ptec::inline runtime {
namespace {

// These three are OpenAI's. A window is silent if the model both says so and is unsure of what it then writes.
constexpr double no_speech_probability = 0.6, unsure_log_probability = -1;
constexpr double retry_temperatures[] = {0.2, 0.4, 0.6, 0.8, 1};
// A text is caught in a loop if it has this many runs of three tokens, and this many for each that is distinct.
constexpr size_t fewest_looping_runs = 24, looping_repeats = 3;

int64_t whisper_vocabulary(const Method& encoder, const Method& decoder) {
  require_whisper(encoder);
  const Values &features = encoder.graph->inputs(), &logits = decoder.graph->outputs();
  require(features.size() == 1 && features[0].rank() == 3 && encoder.outputs.size() == 1 &&
              decoder.graph->inputs().size() == 3 && logits.size() == 1 && logits[0].rank() == 3,
          "its methods encoder and text_decoder do not take and give what Whisper's do");
  return logits[0].size(-1).value();
}

}  // namespace

void require_whisper(const Method& method) {
  if (!takes_speech(method))
    throw Error("it is not a Whisper model, or not one that ptec compiled from its checkpoint")
        .help("give a checkpoint such as openai/whisper-base, or the program that ptec compile writes from it");
}

WhisperRunner::WhisperRunner(Runner encoder, Runner decoder)
    : encoder_(std::move(encoder)),
      decoder_(std::move(decoder)),
      rules_(decoder_.method(), whisper_vocabulary(encoder_.method(), decoder_.method())) {}

int64_t WhisperRunner::window_samples() const {
  return encoder_.method().graph->inputs()[0].size(2).value() * sound::MelOptions().hop;
}

Tensor WhisperRunner::features(std::span<const float> wave) const {
  const Value input = encoder_.method().graph->inputs()[0];
  std::vector<float> padded(wave.begin(), wave.end());
  padded.resize(window_samples());
  return Tensor(input.dtype(), fixed(input.shape())).assign(sound::log_mel(padded, {.bins = input.size(1).value()}));
}

Tensor WhisperRunner::encode(const Tensor& features) {
  allow_interrupt();
  return encoder_.run({features})[0].clone();
}

std::vector<float> WhisperRunner::step(const Tensor& encoded, int64_t token, int64_t position) {
  allow_interrupt();
  const Tensors inputs{Tensor::of(DType::i64, {1, 1}, Ints{token}), encoded,
                       Tensor::of(DType::i64, {1}, Ints{position})};
  return decoder_.run(inputs)[0].values<float>();
}

WhisperRunner::Draft WhisperRunner::write(const Tensor& encoded, std::vector<float> logits, int64_t position,
                                          bool timestamps, double temperature) {
  Sampler sampler({.temperature = temperature});
  Ints tokens;
  double total = 0;
  for (;; ++position) {
    rules_.suppress(logits, tokens, timestamps);
    const int64_t token = sampler.pick(logits);
    total += logits[token] - log_sum_exp(logits);
    if (token == rules_.end) break;
    tokens.push_back(token);
    if (position + 1 == rules_.context) break;
    logits = step(encoded, token, position);
  }
  return {tokens, total / static_cast<double>(tokens.size() + 1)};
}

bool WhisperRunner::is_looping(const Ints& tokens) const {
  Ints text = tokens;
  std::erase_if(text, [&](int64_t token) { return !rules_.is_text(token); });
  std::set<std::array<int64_t, 3>> distinct;
  size_t runs = 0;
  for (; runs + 2 < text.size(); ++runs) distinct.insert({text[runs], text[runs + 1], text[runs + 2]});
  return runs >= fewest_looping_runs && runs >= distinct.size() * looping_repeats;
}

HeardWindow WhisperRunner::decode(const Tensor& encoded, const WindowOptions& options) {
  HeardWindow heard{.prompt = {rules_.start}};
  std::vector<float> logits = step(encoded, rules_.start, 0);
  const double no_speech = std::exp(logits[rules_.no_speech()] - log_sum_exp(logits));
  if (!rules_.languages.empty()) {
    const int64_t likeliest = std::ranges::max(rules_.languages, {}, [&](int64_t token) { return logits[token]; });
    heard.language = options.language.value_or(likeliest);
    heard.prompt.push_back(*heard.language);
    heard.prompt.push_back(options.translate ? rules_.translate : rules_.transcribe);
  }
  if (!options.timestamps) heard.prompt.push_back(rules_.no_timestamps);
  const int64_t length = std::ssize(heard.prompt);
  for (int64_t k = 1; k < length; ++k) logits = step(encoded, heard.prompt[k], k);

  const Draft greedy = write(encoded, logits, length, options.timestamps, 0);
  heard.tokens = greedy.tokens;
  heard.is_silent = no_speech > no_speech_probability && greedy.mean_log_probability < unsure_log_probability;
  if (heard.is_silent || !is_looping(greedy.tokens)) return heard;
  for (const double temperature : retry_temperatures) {
    const Draft drawn = write(encoded, logits, length, options.timestamps, temperature);
    if (is_looping(drawn.tokens)) continue;
    // More heat would only make it less sure.
    if (drawn.mean_log_probability >= unsure_log_probability) heard.tokens = drawn.tokens;
    break;
  }
  return heard;
}

}  // namespace ptec::inline runtime
