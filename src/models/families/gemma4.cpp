// Gemma 4: Gemma's layer with an input of its own from each token, wider heads where there is no sliding window, and
// later layers that read the KV caches of earlier ones. A mixture of experts may stand beside the MLP.
#include <algorithm>
#include <cmath>

#include "formats/checkpoint/config_parts.h"
#include "models/family.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

struct Gemma4 {
  AttentionForm full, sliding;
  int64_t first_sharing = 0;     // The layers from this one on have no KV cache of their own.
  bool double_wide_mlp = false;  // In those layers.
  int64_t per_layer_vocabulary = 0, per_layer_width = 0;
};

// The hub's files give the heads of full attention, and transformers 5 saves what differs in each layer.
void read_gemma4_heads(checkpoint::Settings& settings, const checkpoint::Config& config, Gemma4& own) {
  own.sliding = {.head_dim = config.head_dim, .kv_heads = config.kv_heads, .value_norm = true};
  own.full = own.sliding;
  own.full.keys_as_values = settings.flag("attention_k_eq_v");
  own.full.head_dim = settings.count("global_head_dim", 512);
  const int64_t global_heads = settings.count("num_global_key_value_heads", config.kv_heads);
  if (own.full.keys_as_values) own.full.kv_heads = global_heads;
  if (!settings.has("per_layer_config")) return;
  checkpoint::Settings layers = settings.part("per_layer_config");
  // Layers of a kind are alike, or else their weights will not fit.
  own.full.head_dim = config.head_dim;
  own.full.kv_heads = config.kv_heads;
  for (int64_t k = 0; k < config.layers; ++k)
    for (const std::string& key : std::set{fmt::format("{}", k), fmt::format("{:02}", k), fmt::format("{:03}", k)}) {
      if (!layers.has(key)) continue;
      checkpoint::Settings layer = layers.part(key);
      AttentionForm& form = config.is_sliding[k] ? own.sliding : own.full;
      form.head_dim = layer.count("head_dim", config.head_dim);
      form.kv_heads = layer.count("num_key_value_heads", config.kv_heads);
      refuse_unread(layer);
    }
  refuse_unread(layers);
}

checkpoint::Rope read_gemma4_rope(const checkpoint::Settings& parameters, const AttentionForm& form,
                                  checkpoint::Config& config) {
  const int64_t head_dim = form.head_dim.value_or(config.head_dim), kv_heads = form.kv_heads.value_or(config.kv_heads);
  require(head_dim <= 1 << 16, "a head cannot have {} elements", head_dim);
  require(config.heads % kv_heads == 0, "{} heads cannot share {} heads of keys and values", config.heads, kv_heads);
  return read_rope(parameters, 1e4, head_dim, config);
}

void read_gemma4_sharing(checkpoint::Settings& settings, const checkpoint::Config& config, Gemma4& own) {
  own.first_sharing = config.layers - settings.count("num_kv_shared_layers", 0, /*least=*/0);
  own.double_wide_mlp = settings.flag("use_double_wide_mlp");
  const auto first = config.is_sliding.begin(), last = first + std::max<int64_t>(own.first_sharing, 0);
  require(
      std::all_of(last, config.is_sliding.end(), [&](bool sliding) { return std::find(first, last, sliding) != last; }),
      "num_kv_shared_layers leaves a layer with no KV cache of its kind to read");
}

checkpoint::Config read_gemma4_text(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 131072, "eos_token_id": 1, "vocab_size": 262144,
                            "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
                            "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
                            "sliding_window": 512, "tie_word_embeddings": true, "hidden_size_per_layer_input": 256,
                            "rope_parameters": {"sliding_attention": {"rope_theta": 1e4}, "full_attention": {
                                "rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})");
  expect_architecture(settings, "Gemma4ForCausalLM");
  checkpoint::Config config = read_basics(settings);
  read_window_pattern(settings, 6, config);
  config.is_sliding.back() = false;  // Whatever layer_types says.
  read_activation(settings, "hidden_activation", "gelu_pytorch_tanh", config);
  config.attention_scale = 1;
  config.embedding_scale = std::sqrt(static_cast<double>(config.hidden_size));
  config.logits_softcap = settings.number("final_logit_softcapping", 0);
  config.qkv_bias = config.output_bias = settings.flag("attention_bias");
  config.qk_norm = true;
  if (settings.flag("enable_moe_block")) read_experts(settings, "top_k_experts", config);
  settings.ignore_each({"expert_intermediate_size", "moe_intermediate_size", "num_experts", "top_k_experts"});
  // With "vision", only a picture's tokens see those after them.
  if (const std::string key = "use_bidirectional_attention"; settings.is_text(key) && settings.text(key) != "vision")
    throw checkpoint::unsupported(settings.path(key), settings.text(key));

  Gemma4 own{.per_layer_vocabulary = settings.count("vocab_size_per_layer_input", 262144),
             .per_layer_width = settings.count("hidden_size_per_layer_input", 0, /*least=*/0)};
  read_gemma4_heads(settings, config, own);
  read_gemma4_sharing(settings, config, own);
  checkpoint::Settings ropes = settings.part("rope_parameters");
  config.rope = read_gemma4_rope(ropes.part("full_attention"), own.full, config);
  config.sliding_rope = read_gemma4_rope(ropes.part("sliding_attention"), own.sliding, config);
  refuse_unread(ropes);
  config.own = own;
  return config;
}

checkpoint::Config read_gemma4(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"tie_word_embeddings": true})");
  expect_architecture(settings, "Gemma4ForConditionalGeneration");
  settings.ignore("vision_soft_tokens_per_image");
  return read_text_part(settings, "gemma4_text", read_gemma4_text);
}

// For all the layers, side by side: [1, n, layers * width].
Value gemma4_per_layer_inputs(DecoderContext& decoder, const Gemma4& own, Value embeddings) {
  const int64_t layers = decoder.config.layers, width = own.per_layer_width;
  Value x = project(decoder, "model.per_layer_model_projection", embeddings, layers * width, /*biased=*/false);
  x = unflatten(x * (1 / decoder.config.embedding_scale), 2, {layers, width});
  x = rms_norm(decoder, "model.per_layer_projection_norm", x);
  decoder.enter("model.embed_tokens_per_layer", "aten.embedding.default");
  const Value table =
      stored_weight(decoder, "model.embed_tokens_per_layer.weight", {own.per_layer_vocabulary, layers * width});
  return (flatten(x, 2) + take(table, 0, decoder.tokens) * std::sqrt(static_cast<double>(width))) * std::sqrt(0.5);
}

Value gemma4_per_layer_input(DecoderContext& decoder, const std::string& module, int64_t index, Value x) {
  const int64_t width = decoder.per_layer_inputs.size(2).value() / decoder.config.layers;
  Value y = activate(decoder, module, project(decoder, module + ".per_layer_input_gate", x, width, /*biased=*/false));
  y = y * slice(decoder.per_layer_inputs, 2, index * width, width);
  y = project(decoder, module + ".per_layer_projection", y, decoder.config.hidden_size, /*biased=*/false);
  return rms_norm(decoder, module + ".post_per_layer_input_norm", y);
}

Value gemma4_experts(DecoderContext& decoder, const std::string& module, Value x) {
  const checkpoint::Config& config = decoder.config;
  const Value normalized = plain_rms_norm(decoder, module + ".router.norm", x);
  const Value gain = stored_weight(decoder, module + ".router.scale", {config.hidden_size}) / config.embedding_scale;
  Routing routing = route(decoder, module + ".router.proj", normalized * gain);
  const Value scales = stored_weight(decoder, module + ".router.per_expert_scale", {config.experts.count});
  routing.weights = routing.weights * take(scales, 0, routing.experts);
  x = mix_experts(decoder, module + ".experts", rms_norm(decoder, module + ".pre_feedforward_layernorm_2", x), routing);
  return rms_norm(decoder, module + ".post_feedforward_layernorm_2", x);
}

Value gemma4_layer(DecoderContext& decoder, const std::string& module, int64_t index, Value x) {
  const checkpoint::Config& config = decoder.config;
  const auto& own = std::any_cast<const Gemma4&>(config.own);
  if (index == 0 && own.per_layer_width > 0) decoder.per_layer_inputs = gemma4_per_layer_inputs(decoder, own, x);
  AttentionForm form = config.is_sliding[index] ? own.sliding : own.full;
  form.shares_kv_cache = index >= own.first_sharing;
  // The hub's files have these even for the layers that make no keys.
  for (const char* name : {"k_proj.weight", "v_proj.weight", "k_proj.bias", "v_proj.bias", "k_norm.weight"})
    if (form.shares_kv_cache) decoder.weights.ignore(fmt::format("{}.self_attn.{}", module, name));

  Value y = rms_norm(decoder, module + ".input_layernorm", x);
  y = self_attention(decoder, module + ".self_attn", index, y, form);
  x = add_residual(decoder, module, x, rms_norm(decoder, module + ".post_attention_layernorm", y));
  const int64_t width = config.intermediate_size * (form.shares_kv_cache && own.double_wide_mlp ? 2 : 1);
  y = rms_norm(decoder, module + ".pre_feedforward_layernorm", x);
  y = gated_mlp(decoder, module + ".mlp", y, {.intermediate_size = width});
  if (config.experts.count > 0) {
    y = rms_norm(decoder, module + ".post_feedforward_layernorm_1", y);
    y = add_residual(decoder, module, y, gemma4_experts(decoder, module, x));
  }
  x = add_residual(decoder, module, x, rms_norm(decoder, module + ".post_feedforward_layernorm", y));
  if (decoder.per_layer_inputs) x = add_residual(decoder, module, x, gemma4_per_layer_input(decoder, module, index, x));
  decoder.enter(module, "aten.mul.Tensor");
  return x * stored_weight(decoder, module + ".layer_scalar", {1});
}

const RegisterFamily gemma4_text({.model_type = "gemma4_text", .read_config = read_gemma4_text, .layer = gemma4_layer});
const RegisterFamily gemma4({.model_type = "gemma4", .read_config = read_gemma4, .layer = gemma4_layer});

}  // namespace

}  // namespace ptec::inline models
