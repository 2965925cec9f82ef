// Gemma 2: four norms in a layer, a sliding window in every other, and softcapping.
#include <cmath>

#include "formats/checkpoint/config_parts.h"
#include "models/family.h"

namespace ptec::inline models {
namespace {

checkpoint::Config read_gemma2(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 8192, "eos_token_id": 1, "num_key_value_heads": 4,
                            "head_dim": 256, "sliding_window": 4096, "tie_word_embeddings": true,
                            "attn_logit_softcapping": 50, "final_logit_softcapping": 30})");
  expect_architecture(settings, "Gemma2ForCausalLM");
  checkpoint::Config config = read_basics(settings);
  config.rope = read_rope(rope_parameters(settings), settings.number("rope_theta", 1e4), config.head_dim, config);
  config.sliding_rope = config.rope;
  read_window_pattern(settings, 2, config);
  read_activation(settings, "hidden_activation", "gelu_pytorch_tanh", config);
  config.attention_scale = 1 / std::sqrt(settings.number("query_pre_attn_scalar", 256));
  config.attention_softcap = settings.number("attn_logit_softcapping", 0);
  config.logits_softcap = settings.number("final_logit_softcapping", 0);
  config.embedding_scale = std::sqrt(static_cast<double>(config.hidden_size));
  config.qkv_bias = config.output_bias = settings.flag("attention_bias");
  config.norm_weight_offset = 1;
  // The hub's files have these too, and transformers does not read them.
  settings.ignore_each({"hidden_act", "sliding_window_size"});
  return config;
}

const RegisterFamily gemma2({.model_type = "gemma2", .read_config = read_gemma2, .layer = sandwich_norm_layer});

}  // namespace

}  // namespace ptec::inline models
