// What every family has around its layers: the inputs, the embedding, the head, and the method's ports.
#include "models/decoder.h"

#include <algorithm>

#include "models/family.h"
#include "models/method_builder.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

constexpr int64_t default_context = 2048, default_chunk = 128, tokens_in_example = 4;

}  // namespace

DecoderOptions with_defaults(DecoderOptions options, const checkpoint::Config& config) {
  require(options.context >= 0 && options.chunk >= 0, "the context and the chunk cannot be negative");
  if (options.context == 0) options.context = std::min(default_context, config.longest_context);
  if (options.chunk == 0) options.chunk = std::min(default_chunk, options.context);
  if (options.context > config.longest_context)
    throw Error("a context of {} is more than the model's {}", options.context, config.longest_context)
        .note("that is its {}", config.context_limit)
        .help("give --context {} or less", config.longest_context);
  if (options.chunk > options.context)
    throw Error("{} tokens in one call do not fit a context of {}", options.chunk, options.context)
        .help("take fewer at a time, or raise --context");
  return options;
}

Size token_count(const DecoderOptions& settled) {
  return settled.fixed_chunk || settled.chunk == 1 ? Size(settled.chunk) : Size::symbol("n", 1, settled.chunk);
}

Tensor example_tokens(const DecoderOptions& settled, int64_t vocabulary) {
  Ints tokens = range(1, 1 + (settled.fixed_chunk ? settled.chunk : std::min(tokens_in_example, settled.chunk)));
  for (int64_t& token : tokens) token = token * 101 % vocabulary;
  return Tensor::of(DType::i64, {1, std::ssize(tokens)}, tokens);
}

Value decode_embeddings(DecoderContext& decoder, Value x, Value start, Value table, bool all_logits) {
  const Size count = x.size(1);
  decoder.enter("model", "aten.arange.default");
  decoder.positions = iota(decoder.graph, count) + reshape(start, {});
  const Family& family = family_of(decoder.config);
  for (int64_t k = 0; k < decoder.config.layers; ++k)
    x = family.layer(decoder, fmt::format("model.layers.{}", k), k, x);
  decoder.enter("model", "aten.select.int");
  if (!all_logits) x = select(x, 1, count - 1);
  return lm_head(decoder, table, rms_norm(decoder, family.final_norm, x));
}

Method import_decoder(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& given) {
  const DecoderOptions options = with_defaults(given, checkpoint.config);
  MethodBuilder builder(checkpoint, options.context);
  DecoderContext& decoder = builder.layers();
  const Value tokens = builder.add_input({.name = "tokens", .role = Port::tokens}, {1, token_count(options)},
                                         example_tokens(options, checkpoint.config.vocab_size));
  const Value start =
      builder.add_input({.name = "input_pos", .role = Port::positions}, {1}, Tensor::of(DType::i64, {1}, Ints{0}));
  const Value table = embedding_table(decoder);
  const Value logits =
      decode_embeddings(decoder, embed_tokens(decoder, table, tokens), start, table, options.all_logits);
  return builder.finish({.name = "logits", .role = Port::logits}, logits);
}

}  // namespace ptec::inline models
