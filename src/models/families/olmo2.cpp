// OLMo 2: norms after attention and the MLP rather than before, and a QK norm across the heads.
#include "formats/checkpoint/config_parts.h"
#include "models/family.h"

namespace ptec::inline models {
namespace {

checkpoint::Config read_olmo2(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 2048, "eos_token_id": 50279, "rms_norm_eps": 1e-5})");
  expect_architecture(settings, "Olmo2ForCausalLM");
  checkpoint::Config config = read_llama_like(settings);
  config.qkv_bias = config.output_bias = settings.flag("attention_bias");
  config.qk_norm = true;
  return config;
}

Value olmo2_layer(DecoderContext& decoder, const std::string& module, int64_t index, Value x) {
  Value y = self_attention(decoder, module + ".self_attn", index, x, {.norm_across_heads = true});
  x = add_residual(decoder, module, x, rms_norm(decoder, module + ".post_attention_layernorm", y));
  y = gated_mlp(decoder, module + ".mlp", x);
  return add_residual(decoder, module, x, rms_norm(decoder, module + ".post_feedforward_layernorm", y));
}

const RegisterFamily olmo2({.model_type = "olmo2", .read_config = read_olmo2, .layer = olmo2_layer});

}  // namespace

}  // namespace ptec::inline models
