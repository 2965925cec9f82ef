// SmolLM3: Llama with no RoPE in some layers.
#include "formats/checkpoint/config_parts.h"
#include "models/family.h"

namespace ptec::inline models {
namespace {

struct SmolLm3 {
  Ints has_rope;  // For each layer.
};

checkpoint::Config read_smollm3(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 32768, "eos_token_id": 128001, "num_key_value_heads": 4,
                            "rope_theta": 2e6, "tie_word_embeddings": true})");
  expect_architecture(settings, "SmolLM3ForCausalLM");
  checkpoint::Config config = read_llama_like(settings);
  config.qkv_bias = config.output_bias = settings.flag("attention_bias");
  config.mlp_bias = settings.flag("mlp_bias");

  Ints has_rope = settings.tokens("no_rope_layers");  // For all its name, 1 is a layer with RoPE.
  const int64_t period = settings.count("no_rope_layer_interval", 4);
  if (has_rope.empty())
    for (int64_t k = 0; k < config.layers; ++k) has_rope.push_back((k + 1) % period != 0 ? 1 : 0);
  require(std::ssize(has_rope) >= config.layers, "no_rope_layers does not have an entry for each layer");
  config.sliding_window = settings.count("sliding_window", 0);
  const bool slides = settings.flag("use_sliding_window") && config.sliding_window > 0;
  for (int64_t k = 0; k < config.layers; ++k) config.is_sliding[k] = slides && has_rope[k] == 0;
  read_layer_types(settings, config);
  config.own = SmolLm3{has_rope};
  return config;
}

Value smollm3_layer(DecoderContext& decoder, const std::string& module, int64_t index, Value x) {
  const bool rope = std::any_cast<const SmolLm3&>(decoder.config.own).has_rope[index] != 0;
  Value y = rms_norm(decoder, module + ".input_layernorm", x);
  x = add_residual(decoder, module, x, self_attention(decoder, module + ".self_attn", index, y, {.rope = rope}));
  y = rms_norm(decoder, module + ".post_attention_layernorm", x);
  return add_residual(decoder, module, x, gated_mlp(decoder, module + ".mlp", y));
}

const RegisterFamily smollm3({.model_type = "smollm3", .read_config = read_smollm3, .layer = smollm3_layer});

}  // namespace

}  // namespace ptec::inline models
