// Qwen 3 with a mixture of experts in place of the MLP.
#include <algorithm>

#include "formats/checkpoint/config_parts.h"
#include "models/family.h"

namespace ptec::inline models {
namespace {

struct Qwen3Moe {
  std::vector<bool> has_experts;  // For each layer.
};

checkpoint::Config read_qwen3_moe(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 32768, "num_key_value_heads": 4, "sliding_window": 4096,
                            "intermediate_size": 6144, "moe_intermediate_size": 768, "num_experts": 128,
                            "num_experts_per_tok": 8})");
  expect_architecture(settings, "Qwen3MoeForCausalLM");
  checkpoint::Config config = read_llama_like(settings);
  if (settings.flag("use_sliding_window")) read_window_of_all_layers(settings, config);
  config.qkv_bias = config.output_bias = settings.flag("attention_bias");
  config.qk_norm = true;
  read_experts(settings, "num_experts_per_tok", config);
  config.experts.normalized = settings.flag("norm_topk_prob");
  const Ints dense = settings.tokens("mlp_only_layers");
  const int64_t period = settings.count("decoder_sparse_step", 1);
  Qwen3Moe own;
  for (int64_t k = 0; k < config.layers; ++k)
    own.has_experts.push_back(config.experts.count > 0 && (k + 1) % period == 0 && std::ranges::count(dense, k) == 0);
  config.own = own;
  settings.ignore_each({"qkv_bias", "shared_expert_intermediate_size", "sliding_window", "use_qk_norm"});
  return config;
}

Value qwen3_moe_layer(DecoderContext& decoder, const std::string& module, int64_t index, Value x) {
  Value y = self_attention(decoder, module + ".self_attn", index, rms_norm(decoder, module + ".input_layernorm", x));
  x = add_residual(decoder, module, x, y);
  y = rms_norm(decoder, module + ".post_attention_layernorm", x);
  y = std::any_cast<const Qwen3Moe&>(decoder.config.own).has_experts[index]
          ? mix_experts(decoder, module + ".mlp.experts", y, route(decoder, module + ".mlp.gate", y))
          : gated_mlp(decoder, module + ".mlp", y);
  return add_residual(decoder, module, x, y);
}

const RegisterFamily qwen3_moe({.model_type = "qwen3_moe", .read_config = read_qwen3_moe, .layer = qwen3_moe_layer});

}  // namespace

}  // namespace ptec::inline models
