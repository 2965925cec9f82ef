#include "compiler/clips.h"

#include "compiler/samples.h"
#include "models/seq2seq.h"
#include "runtime/load.h"
#include "runtime/ports.h"
#include "runtime/token_calls.h"

namespace ptec::inline compiler {
namespace {

Ints spoken_tokens(const HeardWindow& heard, const WhisperRules& rules) {
  Ints tokens = heard.tokens;
  std::erase_if(tokens, [&](int64_t token) { return heard.is_silent || !rules.is_text(token); });
  return tokens;
}

}  // namespace

WhisperRunner whisper_runner(const Method& encoder, const Method& decode) {
  // An engine optimizes the graph that it is given.
  Method copy = encoder;
  copy.graph = std::make_shared<Graph>();
  copy.graph->set_outputs(
      copy.graph->splice(*encoder.graph, {copy.graph->add_input(encoder.graph->inputs()[0].type())}));
  return {Runner(copy, 0), Runner(for_one_token(decode), 0)};
}

std::vector<Arrays> first_decoder_calls(const Source& decoder, const LoadOptions& options,
                                        const std::vector<std::string>& files) {
  constexpr size_t most_calls = 8;
  const std::vector<Method> methods = load_methods({{decoder.path, "encoder"}, {decoder.path, "decode"}}, options);
  WhisperRunner exact = whisper_runner(methods[0], methods[1]);
  const bool takes_one = decoder.method == "text_decoder";
  const Clips clips(samples_of(methods[0], files, false), exact,
                    takes_one ? 1 : methods[1].graph->inputs()[0].size(1).upper());
  std::vector<Arrays> calls(std::min(clips.for_decoder.count, most_calls));
  for (size_t k = 0; k < calls.size(); ++k) {
    for (const Tensor& x : clips.for_decoder.load(k)) calls[k].push_back(array_of("", x));
    if (takes_one) std::swap(calls[k][1], calls[k][2]);
  }
  return calls;
}

Clips::Clips(Samples features, WhisperRunner& exact, int64_t chunk) : for_encoder(std::move(features)) {
  std::vector<Tensors> calls;
  std::vector<std::string> names;
  for (size_t k = 0; k < for_encoder.count; ++k) {
    const Tensor encoded = exact.encode(for_encoder.load(k)[0]);
    const HeardWindow heard = exact.decode(encoded, {});
    texts_.push_back(spoken_tokens(heard, exact.rules()));
    Ints tokens = heard.prompt;
    tokens.insert(tokens.end(), heard.tokens.begin(), heard.tokens.end());
    for (const auto [first, count, position] : token_calls(std::ssize(tokens), exact.rules().context, chunk)) {
      calls.push_back({Tensor::of(DType::i64, {1, count}, std::span(tokens).subspan(first, count)),
                       Tensor::of(DType::i64, {count}, range(position, position + count)), encoded});
      names.push_back(for_encoder.name(k));
    }
    for_encoder.progress("transcribing", k + 1, for_encoder.count);
  }
  for_decoder = {.count = calls.size(),
                 .load = [calls](size_t k) { return calls[k]; },
                 .starts_afresh = [calls](size_t k) { return calls[k][1].data<int64_t>()[0] == 0; },
                 .name = [names](size_t k) { return names[k]; }};
}

std::vector<std::pair<std::string, Tally>> Clips::agreement(WhisperRunner& quantized,
                                                            const checkpoint::Words& words) const {
  std::vector<std::pair<std::string, Tally>> tallies;
  for (size_t k = 0; k < for_encoder.count; ++k) {
    const HeardWindow heard = quantized.decode(quantized.encode(for_encoder.load(k)[0]), {});
    const std::vector<std::string> exact = words.of(texts_[k]);
    const int64_t differing = checkpoint::word_distance(exact, words.of(spoken_tokens(heard, quantized.rules())));
    const Tally tally{static_cast<double>(std::ssize(exact) - differing), static_cast<double>(exact.size())};
    tallies.emplace_back(for_encoder.name(k), tally);
    for_encoder.progress("transcribing", k + 1, for_encoder.count);
  }
  return tallies;
}

}  // namespace ptec::inline compiler
