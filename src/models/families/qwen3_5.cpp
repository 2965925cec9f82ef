// Qwen 3.5: a gated delta net in most layers and gated attention in the rest, with an MLP or a mixture of experts.
#include "formats/checkpoint/config_parts.h"
#include "models/family.h"
#include "ops/elementwise.h"

namespace ptec::inline models {
namespace {

checkpoint::Config read_qwen3_5_layers(checkpoint::Settings& settings) {
  checkpoint::Config config = read_basics(settings);
  read_activation(settings, "hidden_act", "silu", config);
  config.qkv_bias = config.output_bias = settings.flag("attention_bias");
  config.qk_norm = true;
  config.norm_weight_offset = 1;

  checkpoint::Settings rope = rope_parameters(settings);
  const double rotary_factor = rope.number("partial_rotary_factor", settings.number("partial_rotary_factor", 0.25));
  // A text has the same position on each of mrope's three axes, which makes that a plain RoPE.
  rope.ignore_each({"mrope_interleaved", "mrope_section"});
  config.rope = read_rope(rope, settings.number("rope_theta", 1e4), config.head_dim, config, rotary_factor);
  config.sliding_rope = config.rope;

  const int64_t period = settings.count("full_attention_interval", 4);
  for (int64_t k = 0; k < config.layers; ++k) config.is_recurrent[k] = (k + 1) % period != 0;
  read_layer_types(settings, config, "linear_attention");
  const DeltaNetSizes sizes{.key_heads = settings.count("linear_num_key_heads", 16),
                            .value_heads = settings.count("linear_num_value_heads", 32),
                            .key_dim = settings.count("linear_key_head_dim", 128),
                            .value_dim = settings.count("linear_value_head_dim", 128),
                            .taps = settings.count("linear_conv_kernel_dim", 4)};
  require(sizes.value_heads % sizes.key_heads == 0, "{} heads of values cannot share {} heads of keys",
          sizes.value_heads, sizes.key_heads);
  require(std::max(sizes.key_dim, sizes.value_dim) <= 1 << 16, "a head cannot have {} elements",
          std::max(sizes.key_dim, sizes.value_dim));
  config.own = sizes;
  // The hub's files have these too, and transformers does not read them.
  settings.ignore_each({"attn_output_gate", "mamba_ssm_dtype", "mlp_only_layers", "mtp_num_hidden_layers",
                        "mtp_use_dedicated_embeddings"});
  return config;
}

checkpoint::Config read_qwen3_5_text(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 32768, "vocab_size": 248320, "hidden_size": 4096,
                            "intermediate_size": 12288, "num_hidden_layers": 32, "num_attention_heads": 16,
                            "num_key_value_heads": 4, "head_dim": 256})");
  expect_architecture(settings, "Qwen3_5ForCausalLM");
  return read_qwen3_5_layers(settings);
}

checkpoint::Config read_qwen3_5_moe_text(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 32768, "vocab_size": 248320, "hidden_size": 2048,
                            "intermediate_size": 512, "num_hidden_layers": 40, "num_attention_heads": 16,
                            "num_key_value_heads": 2, "head_dim": 256, "moe_intermediate_size": 512,
                            "num_experts": 256, "num_experts_per_tok": 8})");
  expect_architecture(settings, "Qwen3_5MoeForCausalLM");
  checkpoint::Config config = read_qwen3_5_layers(settings);
  read_experts(settings, "num_experts_per_tok", config);
  config.intermediate_size = settings.count("shared_expert_intermediate_size", 512);
  settings.ignore("norm_topk_prob");
  return config;
}

checkpoint::Config read_qwen3_5(checkpoint::Settings& settings) {
  expect_architecture(settings, "Qwen3_5ForConditionalGeneration");
  return read_text_part(settings, "qwen3_5_text", read_qwen3_5_text);
}

checkpoint::Config read_qwen3_5_moe(checkpoint::Settings& settings) {
  expect_architecture(settings, "Qwen3_5MoeForConditionalGeneration");
  return read_text_part(settings, "qwen3_5_moe_text", read_qwen3_5_moe_text);
}

// Every token also goes through one shared expert.
Value qwen3_5_experts(DecoderContext& decoder, const std::string& module, Value x) {
  const Value shared = gated_mlp(decoder, module + ".shared_expert", x);
  const Value gate = project(decoder, module + ".shared_expert_gate", x, 1, /*biased=*/false);
  const Value routed = mix_experts(decoder, module + ".experts", x, route(decoder, module + ".gate", x));
  decoder.enter(module, "aten.add.Tensor");
  return routed + shared * sigmoid(gate);
}

Value qwen3_5_layer(DecoderContext& decoder, const std::string& module, int64_t index, Value x) {
  const checkpoint::Config& config = decoder.config;
  Value y = rms_norm(decoder, module + ".input_layernorm", x);
  y = config.is_recurrent[index]
          ? gated_delta_net(decoder, module + ".linear_attn", y, std::any_cast<DeltaNetSizes>(config.own))
          : self_attention(decoder, module + ".self_attn", index, y, {.gated = true});
  x = add_residual(decoder, module, x, y);
  y = rms_norm(decoder, module + ".post_attention_layernorm", x);
  y = config.experts.count > 0 ? qwen3_5_experts(decoder, module + ".mlp", y) : gated_mlp(decoder, module + ".mlp", y);
  return add_residual(decoder, module, x, y);
}

const RegisterFamily qwen3_5_text({.model_type = "qwen3_5_text",
                                   .read_config = read_qwen3_5_text,
                                   .layer = qwen3_5_layer});
const RegisterFamily qwen3_5({.model_type = "qwen3_5", .read_config = read_qwen3_5, .layer = qwen3_5_layer});
const RegisterFamily qwen3_5_moe_text({.model_type = "qwen3_5_moe_text",
                                       .read_config = read_qwen3_5_moe_text,
                                       .layer = qwen3_5_layer});
const RegisterFamily qwen3_5_moe({.model_type = "qwen3_5_moe",
                                  .read_config = read_qwen3_5_moe,
                                  .layer = qwen3_5_layer});

}  // namespace

}  // namespace ptec::inline models
