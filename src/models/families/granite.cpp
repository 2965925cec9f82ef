// Granite 3: Llama with multipliers for the embedding, the attention scores and the residuals, and scaled logits.
#include "formats/checkpoint/config_parts.h"
#include "models/family.h"

namespace ptec::inline models {
namespace {

checkpoint::Config read_granite(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 2048, "eos_token_id": 2})");
  expect_architecture(settings, "GraniteForCausalLM");
  checkpoint::Config config = read_llama_like(settings);
  config.qkv_bias = config.output_bias = settings.flag("attention_bias");
  config.mlp_bias = settings.flag("mlp_bias");
  config.embedding_scale = settings.number("embedding_multiplier", 1);
  config.attention_scale = settings.number("attention_multiplier", 1);
  config.residual_scale = settings.number("residual_multiplier", 1);
  config.logits_divisor = settings.number("logits_scaling", 1);
  return config;
}

const RegisterFamily granite({.model_type = "granite", .read_config = read_granite});

}  // namespace

}  // namespace ptec::inline models
