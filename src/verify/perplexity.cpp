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

}  // namespace

Quality measure_perplexity(const std::vector<Runner>& models, const Decoder& decoder, const Ints& tokens,
                           int64_t window, int threads,
                           const std::function<void(std::string_view task, size_t done, size_t total)>& progress) {
  const int64_t count = std::ssize(tokens) - 1;
  Tally tally(decoder.vocabulary);
  std::vector<Runner> running;
  for (const TokenCall& call : token_calls(count, window, decoder.all_logits ? decoder.chunk : 1)) {
    allow_interrupt();
    if (call.position == 0) running.clear();
    while (running.size() < models.size()) running.emplace_back(models[running.size()], threads);
    const Tensors inputs = decoder_inputs(decoder, tokens, call);
    Tensors logits;
    for (Runner& runner : running) logits.push_back(runner.run(inputs)[0].cast(DType::f32));
    for (int64_t k = 0; k < call.count; ++k)
      tally.add(logits[0].data<float>() + k * decoder.vocabulary,
                logits.size() == 2 ? logits[1].data<float>() + k * decoder.vocabulary : nullptr,
                tokens[call.first + k + 1]);
    progress("measuring", call.first + call.count, count);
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
