#include "verify/perplexity.h"

#include <algorithm>
#include <cmath>

#include "base/process.h"
#include "kernels/kernels.h"
#include "runtime/token_calls.h"

namespace ptec::inline verification {
namespace {

// Sums over the positions so far.
class Tally {
 public:
  explicit Tally(int64_t vocabulary) : size_(vocabulary), log_p_(size_), log_q_(size_) {}

  // `quantized` may be null.
  void add(const float* exact, const float* quantized, int64_t next) {
    const kernels::Set& set = kernels::chosen();
    set.log_softmax(exact, size_, log_p_.data());
    surprise -= log_p_[next];
    if (!quantized) return;
    set.log_softmax(quantized, size_, log_q_.data());
    quantized_surprise -= log_q_[next];
    agreed += likeliest(exact) == likeliest(quantized);
    // A token that is ruled out would give zero times infinity.
    for (float* logs : {log_p_.data(), log_q_.data()}) set.clamp(logs, size_, -1e30F, 0, logs);
    set.sub(log_p_.data(), 1, log_q_.data(), 1, size_, log_q_.data());
    set.exp(log_p_.data(), size_, log_p_.data());
    set.mul(log_p_.data(), 1, log_q_.data(), 1, size_, log_p_.data());
    divergence += set.sum(log_p_.data(), size_);
  }

  double surprise = 0, quantized_surprise = 0, agreed = 0, divergence = 0;

 private:
  int64_t likeliest(const float* logits) const {
    float low = INFINITY, high = -INFINITY;
    kernels::chosen().extremes(logits, size_, low, high);
    return std::find(logits, logits + size_, high) - logits;
  }

  int64_t size_;
  std::vector<float> log_p_, log_q_;
};

// What is fed, window after window, and the token that is to follow each.
struct Windows {
  static constexpr int64_t unscored = -1;
  Ints inputs, next;
};

// A window's first tokens take the place of the last one that was predicted, so each is predicted once.
Windows into_windows(std::span<const int64_t> text, const Ints& first_tokens, int64_t window) {
  const size_t lead = first_tokens.size();
  const bool has_them = text.size() >= lead && std::ranges::equal(text.first(lead), first_tokens);
  Windows all;
  for (size_t at = lead == 0 ? 1 : has_them ? lead : 0; at < text.size(); ++at) {
    if (lead > 0 && std::ssize(all.inputs) % window == 0) {
      all.inputs.insert(all.inputs.end(), first_tokens.begin(), first_tokens.end());
      all.next.resize(all.inputs.size() - 1, Windows::unscored);
    } else {
      all.inputs.push_back(text[at - 1]);
    }
    all.next.push_back(text[at]);
  }
  return all;
}

}  // namespace

Quality measure_perplexity(std::vector<Runner>& models, const Decoder& decoder, const Ints& tokens,
                           const Ints& first_tokens, int64_t window,
                           const std::function<void(std::string_view task, size_t done, size_t total)>& progress) {
  if (window < std::ssize(first_tokens))
    throw Error("a window of {} has no room for the {} tokens that start a text", window, first_tokens.size());
  const Windows text = into_windows(tokens, first_tokens, window);
  const int64_t total = std::ssize(text.inputs), count = total - std::ranges::count(text.next, Windows::unscored);
  require(count > 0, "the text has only the tokens that start every text");
  Tally tally(decoder.vocabulary);
  for (const TokenCall& call : token_calls(total, window, decoder.all_logits ? decoder.chunk : 1)) {
    allow_interrupt();
    Tensors logits;
    for (Runner& runner : models) {
      if (call.position == 0) runner.clear_state();
      // One for the NPU takes only the first position, whatever the export takes.
      Decoder own = decoder;
      own.start_only = decoder_of(runner.method()).value_or(decoder).start_only;
      logits.push_back(runner.run(decoder_inputs(own, text.inputs, call))[0].cast(DType::f32));
    }
    for (int64_t k = 0; k < call.count; ++k)
      if (const int64_t next = text.next[call.first + k]; next != Windows::unscored)
        tally.add(logits[0].data<float>() + k * decoder.vocabulary,
                  logits.size() == 2 ? logits[1].data<float>() + k * decoder.vocabulary : nullptr, next);
    progress("measuring", call.first + call.count, total);
  }

  const auto mean = [&](double sum) { return sum / static_cast<double>(count); };
  Quality result{.tokens = count, .window = window, .perplexity = std::exp(mean(tally.surprise))};
  if (models.size() == 2) {
    result.quantized_perplexity = std::exp(mean(tally.quantized_surprise));
    result.top1_agreement = mean(tally.agreed);
    result.kl_divergence = std::max(mean(tally.divergence), 0.0);
  }
  return result;
}

}  // namespace ptec::inline verification
