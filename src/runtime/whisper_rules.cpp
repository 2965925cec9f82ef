#include "runtime/whisper_rules.h"

#include <algorithm>
#include <cmath>

#include "models/seq2seq.h"

namespace ptec::inline runtime {
namespace {

// The longest prompt, and one token after it.
constexpr int64_t least_whisper_context = 5;

void rule_out(std::span<float> logits) { std::ranges::fill(logits, -INFINITY); }

}  // namespace

WhisperRules::WhisperRules(const Method& decoder, int64_t vocabulary) {
  namespace names = seq2seq_constants;
  const auto listed = [&](const char* name) {
    const auto found = decoder.runner_constants.find(name);
    return found == decoder.runner_constants.end() ? Ints() : found->second;
  };
  const auto is_outside = [&](int64_t token) { return token < 0 || token >= vocabulary; };
  const auto only = [&](const char* name) {
    if (listed(name).size() != 1)
      throw Error("it does not say which its special tokens are: {} is unknown", name)
          .help("put the generation_config.json of the Whisper that it was tuned from in the checkpoint's folder");
    return listed(name)[0];
  };
  start = only(names::start);
  end = only(names::end);
  no_timestamps = only(names::no_timestamps);
  context = only(names::context);
  languages = listed(names::languages);
  if (!languages.empty()) {
    transcribe = only(names::transcribe);
    translate = only(names::translate);
  }
  require(end < no_timestamps && std::ranges::none_of(languages, is_outside) &&
              std::ranges::none_of(Ints{start, end, no_timestamps, transcribe, translate}, is_outside) &&
              first_timestamp() < vocabulary,
          "its special tokens are not laid out as Whisper's, within its vocabulary of {}", vocabulary);
  if (context < least_whisper_context)
    throw Error("a context of {} leaves no room for a transcript", context).help("leave --context out");
  suppressed_ = listed(names::suppressed);
  suppressed_first_ = listed(names::suppressed_first);
  std::erase_if(suppressed_, is_outside);
  std::erase_if(suppressed_first_, is_outside);
  const Ints latest = listed(names::latest_first_timestamp);
  latest_first_timestamp_ = latest.empty() ? vocabulary : std::clamp<int64_t>(latest[0], 0, vocabulary);
}

void WhisperRules::suppress(std::span<float> logits, const Ints& written, bool timestamps) const {
  for (const int64_t token : suppressed_) logits[token] = -INFINITY;
  if (written.empty())
    for (const int64_t token : suppressed_first_) logits[token] = -INFINITY;
  if (timestamps) order_timestamps(logits, written);
}

// Each segment is a timestamp, some text and a later timestamp.
void WhisperRules::order_timestamps(std::span<float> logits, const Ints& written) const {
  const std::span<float> others = logits.first(first_timestamp()), times = logits.subspan(first_timestamp());
  logits[no_timestamps] = -INFINITY;
  if (written.empty()) {
    rule_out(others);
    rule_out(times.subspan(std::min<int64_t>(latest_first_timestamp_ + 1, std::ssize(times))));
    return;
  }
  const auto latest =
      std::find_if(written.rbegin(), written.rend(), [&](int64_t token) { return is_timestamp(token); });
  const int64_t time = *latest - first_timestamp();
  if (latest != written.rbegin()) {
    rule_out(times.first(time + 1));
  } else if (written.size() == 1 || is_timestamp(written.end()[-2])) {
    rule_out(times);
  } else {
    rule_out(logits.first(end));
    rule_out(times.first(time));
  }
  // The probability of a pause is spread over many times, so they count together.
  if (log_sum_exp(times) > std::ranges::max(others)) rule_out(others);
}

double log_sum_exp(std::span<const float> logits) {
  const float largest = std::ranges::max(logits);
  if (largest == -INFINITY) return largest;
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return largest + std::log(total);
}

}  // namespace ptec::inline runtime
