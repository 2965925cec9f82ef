#include "api/quality.h"

#include <algorithm>
#include <cmath>

#include "api/compiling/targets.h"
#include "api/running/token_calls.h"
#include "api/running/token_runner.h"
#include "base/file.h"
#include "base/process.h"
#include "base/stopwatch.h"
#include "kernels/kernels.h"

namespace ptec {
namespace {

constexpr int64_t default_window = 512;

// Sums over the positions so far.
class Tally {
 public:
  explicit Tally(int64_t vocabulary) : size_(vocabulary), p_(size_), q_(size_) {}

  // `rounded` may be null.
  void add(const float* exact, const float* rounded, int64_t next) {
    const kernels::Set& set = kernels::chosen();
    set.log_softmax(exact, size_, p_.data());
    surprise -= p_[next];
    if (!rounded) return;
    set.log_softmax(rounded, size_, q_.data());
    rounded_surprise -= q_[next];
    agreed += likeliest(exact) == likeliest(rounded);
    // A token that is ruled out would give zero times infinity.
    for (float* logs : {p_.data(), q_.data()}) set.clamp(logs, size_, -1e30F, 0, logs);
    set.sub(p_.data(), 1, q_.data(), 1, size_, q_.data());
    set.exp(p_.data(), size_, p_.data());
    set.mul(p_.data(), 1, q_.data(), 1, size_, p_.data());
    divergence += set.sum(p_.data(), size_);
  }

  double surprise = 0, rounded_surprise = 0, agreed = 0, divergence = 0;

 private:
  int64_t likeliest(const float* logits) const {
    float low = INFINITY, high = -INFINITY;
    kernels::chosen().extremes(logits, size_, low, high);
    return std::find(logits, logits + size_, high) - logits;
  }

  int64_t size_;
  std::vector<float> p_, q_;
};

std::string json_number(double value) { return std::isfinite(value) ? fmt::format("{:.7g}", value) : "null"; }

}  // namespace

Quality measure_quality(const std::string& path, const std::vector<int64_t>& tokens, const CompileOptions& given,
                        int threads, int64_t window) {
  const Stopwatch watch;
  if (tokens.size() < 2) throw Error("a text needs at least 2 tokens to be measured, and it has {}", tokens.size());
  require(window >= 0, "the window cannot be negative");
  if (given.quantize.scheme == "fp16") throw Error("only the NPU computes in fp16, so it cannot be measured here");
  CompileOptions options = given;
  if (list_folder(path, "")) {
    options.load.all_logits = true;
    // A longer cache would only take memory.
    if (options.load.context == 0 && window > default_window) options.load.context = window;
  }
  OpenedModel exact = open_model(path, {.load = options.load}, threads);
  const Decoder decoder = within(path, [&] { return require_decoder(exact.decoder); });
  if (!decoder.all_logits && decoder.fixed_chunk)
    throw Error("{}: it gives the logits of only one position in {}", path, decoder.chunk)
        .help("measure the checkpoint that it was made from");
  check_tokens(decoder, tokens);
  if (window > longest_window(decoder))
    throw Error("a window of {} tokens does not fit the model's cache", window)
        .help("use a window of at most {}", longest_window(decoder));
  if (window == 0) window = std::min(default_window, longest_window(decoder));
  std::vector<Runner> models;
  models.push_back(std::move(exact.runner));
  if (quantizes(options.quantize)) {
    const Method rounded = load_quantized(path, options);
    within(path, [&] { models.emplace_back(rounded, threads); });
  }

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
    options.progress("measuring", call.first + call.count, count);
  }

  const auto mean = [&](double sum) { return sum / static_cast<double>(count); };
  Quality result{.model = path, .tokens = count, .window = window, .perplexity = std::exp(mean(tally.surprise))};
  if (models.size() == 2) {
    result.scheme = options.quantize.scheme;
    result.quantized_perplexity = std::exp(mean(tally.rounded_surprise));
    result.top1_agreement = mean(tally.agreed);
    result.kl_divergence = std::max(mean(tally.divergence), 0.0);
  }
  result.seconds = watch.seconds();
  return result;
}

std::vector<int64_t> read_tokens(const std::string& path) {
  const Arrays arrays = read_arrays(path);
  Ints tokens;
  for (const Ints& text : within(path, [&] { return texts_of(arrays); }))
    tokens.insert(tokens.end(), text.begin(), text.end());
  return tokens;
}

std::string Quality::summary() const {
  std::string text = fmt::format("{}: {} in windows of {}\n  perplexity: {:.3f}\n", printable(model),
                                 counted(tokens, "token"), window, perplexity);
  if (scheme.empty()) return text;
  return text +
         fmt::format("  as {}: {:.3f} ({:+.1f}%)\n  same likeliest token: {:.1f}%\n  mean KL divergence: {:.4f} nats\n",
                     scheme, quantized_perplexity, 100 * (quantized_perplexity / perplexity - 1), 100 * top1_agreement,
                     kl_divergence);
}

std::string Quality::json() const {
  const auto with_scheme = [&](double value) { return json_number(scheme.empty() ? NAN : value); };
  return fmt::format(
      R"({{"model": {}, "scheme": {}, "tokens": {}, "window": {}, "perplexity": {}, "quantized_perplexity": {}, )"
      R"("top1_agreement": {}, "kl_divergence": {}, "seconds": {:.3f}}})"
      "\n",
      json_string(model), scheme.empty() ? "null" : json_string(scheme), tokens, window, json_number(perplexity),
      with_scheme(quantized_perplexity), with_scheme(top1_agreement), with_scheme(kl_divergence), seconds);
}

}  // namespace ptec
