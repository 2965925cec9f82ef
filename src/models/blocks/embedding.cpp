#include "models/blocks/blocks.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"

namespace ptec::inline models {
namespace {

Value project_to_vocabulary(DecoderContext& decoder, Value table, Value x) {
  if (!decoder.config.tied) return project(decoder, "lm_head", x, decoder.config.vocab_size, /*biased=*/false);
  // Some files hold the tied weight twice. If the two differ, releases of transformers disagree on which counts.
  if (const std::string name = "lm_head.weight";
      decoder.weights.has(name) && decoder.weights.get(name, fixed(table.shape())).hash() != table.constant()->hash())
    throw Error("its {} is not the embedding, to which config.json ties it", name)
        .help("set tie_word_embeddings to false, or remove that tensor");
  decoder.enter("lm_head", "aten.linear.default");
  return linear(x, table);
}

}  // namespace

Value embedding_table(DecoderContext& decoder) {
  const checkpoint::Config& config = decoder.config;
  decoder.enter("model.embed_tokens", "aten.embedding.default");
  return decoder.graph.add(decoder.weights.get("model.embed_tokens.weight", {config.vocab_size, config.hidden_size}));
}

Value embed_tokens(DecoderContext& decoder, Value table, Value tokens) {
  decoder.enter("model.embed_tokens", "aten.embedding.default");
  decoder.tokens = tokens;
  const Value x = take(table, 0, tokens);
  if (decoder.config.embedding_scale == 1) return x;
  decoder.enter("model.embed_tokens", "aten.mul.Tensor");
  return x * decoder.config.embedding_scale;
}

Value lm_head(DecoderContext& decoder, Value table, Value x) {
  const double cap = decoder.config.logits_softcap, divisor = decoder.config.logits_divisor * (cap > 0 ? cap : 1);
  // The head has no bias, so its input can be scaled in place of the far wider logits.
  decoder.enter("lm_head", "aten.div.Tensor");
  const Value logits = project_to_vocabulary(decoder, table, divisor == 1 ? x : x * (1 / divisor));
  decoder.enter("lm_head", "aten.tanh.default");
  return cap > 0 ? tanh(logits) * cap : logits;
}

}  // namespace ptec::inline models
