#include "api/quality.h"
#include "cli/flags.h"
#include "cli/text.h"

namespace ptec::cli {
namespace {

Status perplexity_command(Call& call) {
  std::string model, file;
  Text text(call);
  CompileOptions options;
  int64_t window = 0;
  int threads = 0;
  call.add("model", "MODEL", "A checkpoint's folder or hub name, or a decoder's .pt2 or .pte", model).required();
  call.add("text", "TEXT.txt|TOKENS.npy", "A file of text, or of its tokens, which need no Python", file).required();
  text.add_tokenizer_flag();
  text.expect_decoder();
  call.add("--window", "N", "How many tokens are read before the cache is emptied; the default is 512",
           integer(window, 1));
  add_threads(call, threads);
  add_options(call, runtime_options(options.load));
  add_options(call, load_options(options.load));
  add_options(call, quantize_options(options.quantize));
  call.parse();
  finish_options(call, options);
  model = text.prepare(model, options);
  const std::string token_file = text.token_file(file);
  if (text.has_tokenizer_flag()) text.open();
  // A file of tokens needs no Python, and so no tokenizer.
  const std::string tokenizer = text.has_tokenizer_flag() || token_file != file ? text.tokenizer_folder() : "";
  const Quality quality = measure_quality(model, read_tokens(token_file), options, threads, window, tokenizer);
  call.console.quiet = false;  // The figures are all that it makes.
  call.console.show(quality);
  return done;
}

const Command perplexity_entry{
    6,
    "perplexity",
    "Measure a language model on a text, and what quantizing costs it",
    perplexity_command,
    {{"checkpoint/ text.txt --quantize 8da4w", "Compare 4-bit weights with float"},
     {"checkpoint/ text.npy --quantize 8da4w --calibrate other.npy", "The same, calibrated on another text"},
     {"model.pte text.npy --on executorch", "Measure a program on the stock runtime"}}};

}  // namespace
}  // namespace ptec::cli
