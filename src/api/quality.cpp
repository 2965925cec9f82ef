#include "api/quality.h"

#include <algorithm>

#include "base/file.h"
#include "base/stopwatch.h"
#include "compiler/open.h"
#include "compiler/targets.h"
#include "formats/checkpoint/prompt_format.h"
#include "runtime/load.h"
#include "runtime/token_calls.h"
#include "verify/perplexity.h"

namespace ptec::inline api {
namespace {

constexpr int64_t default_window = 512;

Ints first_tokens_of(const std::string& path, const std::string& tokenizer, const LoadOptions& options) {
  if (const auto format = checkpoint::read_prompt_format(tokenizer.empty() ? path : tokenizer))
    return format->first_tokens;
  return is_program(path) ? constant_of(StoredProgram(path, options).program(), "get_bos_id") : Ints();
}

}  // namespace

Quality measure_quality(const std::string& path, const std::vector<int64_t>& tokens, const CompileOptions& given,
                        int threads, int64_t window, const std::string& tokenizer) {
  const Stopwatch watch;
  if (tokens.size() < 2) throw Error("a text needs at least 2 tokens to be measured, and it has {}", tokens.size());
  require(window >= 0, "the window cannot be negative");
  CompileOptions options = given;
  if (list_folder(path, "")) {
    options.load.all_logits = true;
    // A longer cache would only take memory.
    if (options.load.context == 0 && window > default_window) options.load.context = window;
  }
  const bool compares =
      quantizes(options.quantize) || options.quantize.scheme == "fp16" || options.quantize.kv_cache == "f16";
  if (is_program(path) && (compares || !options.quantize.kv_cache.empty()))
    throw Error("{}: a program's precision is settled", path)
        .help("leave --quantize and --kv-cache out, or give the checkpoint");
  OpenedModel exact = open_model(path, {.load = options.load}, threads);
  const Decoder decoder = within(path, [&] { return require_decoder(exact.decoder); });
  if (!decoder.all_logits && decoder.fixed_chunk)
    throw Error("{}: it gives the logits of only one position in {}", path, decoder.chunk)
        .help("measure the checkpoint that it was made from");
  check_tokens(decoder, tokens);
  const Ints first_tokens = first_tokens_of(path, tokenizer, options.load);
  check_tokens(decoder, first_tokens, "the beginning-of-text token");
  if (window > longest_window(decoder))
    throw Error("a window of {} tokens does not fit the model's cache", window)
        .help("use a window of at most {}", longest_window(decoder));
  if (window == 0) window = std::min(default_window, longest_window(decoder));
  std::vector<Runner> models;
  models.push_back(std::move(exact.runner));
  if (compares) {
    const Method quantized = load_quantized(path, options);
    within(path, [&] { models.emplace_back(quantized, threads); });
  }

  Quality result = measure_perplexity(models, decoder, tokens, first_tokens, window, options.progress);
  result.model = path;
  if (compares)
    result.scheme = !options.quantize.scheme.empty() ? options.quantize.scheme : "float with an f16 KV cache";
  if (const RanOn ran_on = models[0].ran_on(); ran_on.emulator || !ran_on.release.empty())
    result.ran_on = ran_on.text();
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

}  // namespace ptec::inline api
