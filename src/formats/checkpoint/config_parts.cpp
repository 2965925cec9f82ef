#include "formats/checkpoint/config_parts.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/checkpoint/route.h"

namespace ptec::checkpoint {
Error unsupported(const std::string& key, std::string_view value) {
  return Error("ptec cannot build a model whose {} is {:.80}", key, value).help("{}", export_route);
}

void expect_architecture(Settings& settings, std::string_view expected) {
  for (const std::string& name : settings.texts("architectures"))
    if (name != expected)
      throw OtherModel(unsupported("architecture", name).note("of this family, it knows {}", expected));
}

Config read_basics(Settings& settings) {
  Config config;
  config.vocab_size = settings.count("vocab_size");
  config.hidden_size = settings.count("hidden_size");
  config.intermediate_size = settings.count("intermediate_size");
  config.heads = settings.count("num_attention_heads");
  config.kv_heads = settings.count("num_key_value_heads", config.heads);
  require(config.heads % config.kv_heads == 0, "{} heads cannot share {} heads of keys and values", config.heads,
          config.kv_heads);
  config.head_dim = settings.count("head_dim", config.hidden_size / config.heads);
  require(config.head_dim <= 1 << 16, "a head cannot have {} elements", config.head_dim);
  config.longest_context = settings.count("max_position_embeddings");
  config.layers = settings.count("num_hidden_layers");
  require(config.layers <= 4096, "num_hidden_layers cannot be {}", config.layers);
  config.is_sliding.resize(config.layers);
  config.is_recurrent.resize(config.layers);
  config.epsilon = settings.number("rms_norm_eps", 1e-6);
  config.attention_scale = 1 / std::sqrt(static_cast<double>(config.head_dim));
  config.tied = settings.flag("tie_word_embeddings");
  config.stop_tokens = settings.tokens("eos_token_id");
  return config;
}

Config read_llama_like(Settings& settings) {
  Config config = read_basics(settings);
  config.rope = read_rope(rope_parameters(settings), settings.number("rope_theta", 1e4), config.head_dim, config);
  config.sliding_rope = config.rope;
  read_activation(settings, "hidden_act", "silu", config);
  return config;
}

void read_activation(Settings& settings, const std::string& key, const std::string& fallback, Config& config) {
  const std::string activation = settings.text(key, fallback);
  config.gelu = activation == "gelu_pytorch_tanh";
  if (!config.gelu && activation != "silu" && activation != "swish") throw unsupported(key, activation);
}

void read_window_of_all_layers(Settings& settings, Config& config) {
  config.sliding_window = settings.count("sliding_window", 0);
  config.is_sliding.assign(config.layers, config.sliding_window > 0);
}

void read_window_of_later_layers(Settings& settings, Config& config) {
  config.sliding_window = settings.count("sliding_window", 0);
  if (!settings.flag("use_sliding_window")) config.sliding_window = 0;
  for (int64_t k = settings.count("max_window_layers", 28, /*least=*/0); k < config.layers; ++k)
    config.is_sliding[k] = config.sliding_window > 0;
  read_layer_types(settings, config);
}

void read_window_pattern(Settings& settings, int64_t period, Config& config) {
  config.sliding_window = settings.count("sliding_window", 0);
  for (int64_t k = 0; k < config.layers; ++k) config.is_sliding[k] = (k + 1) % period != 0;
  read_layer_types(settings, config);
}

void read_layer_types(Settings& settings, Config& config, std::optional<std::string_view> recurrent_type) {
  const std::vector<std::string> types = settings.texts("layer_types");
  require(types.empty() || std::ssize(types) == config.layers, "layer_types does not have one entry for each layer");
  for (size_t k = 0; k < types.size(); ++k) {
    config.is_sliding[k] = types[k] == "sliding_attention";
    config.is_recurrent[k] = types[k] == recurrent_type;
    const bool is_full = types[k] == "full_attention" || types[k] == "attention";
    if (!is_full && !config.is_sliding[k] && !config.is_recurrent[k]) throw unsupported("layer type", types[k]);
  }
  // A program's context is known by its KV cache.
  if (std::ranges::count(config.is_recurrent, false) == 0) throw unsupported("number of attention layers", "0");
  require(config.sliding_window > 0 || std::ranges::count(config.is_sliding, true) == 0,
          "some layers have a sliding window, but it has no size");
}

void read_experts(Settings& settings, std::string_view per_token_key, Config& config) {
  Experts& experts = config.experts;
  // The first is how transformers 5 saves the second.
  experts.count = settings.count("num_local_experts", settings.count("num_experts", {}, /*least=*/0), /*least=*/0);
  experts.per_token = settings.count(per_token_key);
  experts.intermediate_size = settings.count("moe_intermediate_size");
  require(experts.count == 0 || experts.per_token <= experts.count, "a token cannot use {} of {} experts",
          experts.per_token, experts.count);
}

Config read_text_part(Settings& settings, std::string_view model_type, ConfigReader read) {
  Settings text = settings.part("text_config");
  if (const std::string inner = text.text("model_type", std::string(model_type)); inner != model_type)
    throw unsupported(text.path("model_type"), inner);
  Config config = read(text);
  refuse_unread(text);
  config.multimodal = true;
  if (settings.has("tie_word_embeddings")) config.tied = settings.flag("tie_word_embeddings");
  if (settings.has("eos_token_id")) config.stop_tokens = settings.tokens("eos_token_id");
  // Tools for tuning copy the sizes out of the text's part.
  settings.ignore_each({"vision_config", "audio_config", "hidden_size", "vocab_size"});
  return config;
}

}  // namespace ptec::checkpoint
