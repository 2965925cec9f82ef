// Gemma 3: four norms in a layer, and a sliding window in most layers, which have a RoPE of their own.
#include <cmath>

#include "formats/checkpoint/config_parts.h"
#include "models/family.h"

namespace ptec::inline models {
namespace {

void read_gemma3_ropes(checkpoint::Settings& settings, checkpoint::Config& config) {
  const bool older = settings.has("rope_scaling");
  checkpoint::Settings parameters = rope_parameters(settings);
  config.rope = read_rope(older ? parameters : parameters.part("full_attention"), settings.number("rope_theta", 1e6),
                          config.head_dim, config);
  config.sliding_rope = read_rope(parameters.part("sliding_attention"), settings.number("rope_local_base_freq", 1e4),
                                  config.head_dim, config);
  if (!older) refuse_unread(parameters);
}

checkpoint::Config read_gemma3_text(checkpoint::Settings& settings) {
  // Inside a multimodal model's configuration, even sizes are left out where they have these values.
  settings.set_defaults(R"({"max_position_embeddings": 131072, "eos_token_id": 1, "vocab_size": 262208,
                            "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
                            "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
                            "sliding_window": 4096, "tie_word_embeddings": true})");
  expect_architecture(settings, "Gemma3ForCausalLM");
  checkpoint::Config config = read_basics(settings);
  read_window_pattern(settings, settings.count("sliding_window_pattern", 6), config);
  read_gemma3_ropes(settings, config);
  read_activation(settings, "hidden_activation", "gelu_pytorch_tanh", config);
  config.attention_scale = 1 / std::sqrt(settings.number("query_pre_attn_scalar", 256));
  config.embedding_scale = std::sqrt(static_cast<double>(config.hidden_size));
  config.qkv_bias = config.output_bias = settings.flag("attention_bias");
  settings.ignore("hidden_act");
  config.qk_norm = true;
  config.norm_weight_offset = 1;
  return config;
}

// The text decoder of the multimodal model.
checkpoint::Config read_gemma3(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"tie_word_embeddings": true})");
  expect_architecture(settings, "Gemma3ForConditionalGeneration");
  settings.ignore("mm_tokens_per_image");
  return read_text_part(settings, "gemma3_text", read_gemma3_text);
}

const RegisterFamily gemma3_text({.model_type = "gemma3_text",
                                  .read_config = read_gemma3_text,
                                  .layer = sandwich_norm_layer});
const RegisterFamily gemma3({.model_type = "gemma3", .read_config = read_gemma3, .layer = sandwich_norm_layer});

}  // namespace

}  // namespace ptec::inline models
