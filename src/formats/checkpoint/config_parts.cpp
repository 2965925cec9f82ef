#include "formats/checkpoint/config_parts.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/text.h"
#include "formats/checkpoint/route.h"

namespace ptec::checkpoint {
namespace {

// Keys that say nothing about the logits, by their whole name and by how they end.
constexpr std::string_view idle_keys[] = {"auto_map",
                                          "cache_implementation",
                                          "dtype",
                                          "gradient_checkpointing",
                                          "initializer_range",
                                          "is_llama_config",
                                          "pretraining_tp",
                                          "torch_dtype",
                                          "transformers.js_config",
                                          "unsloth_fixed",
                                          "use_cache",
                                          "do_sample",
                                          "id2label",
                                          "label2id",
                                          "max_length",
                                          "max_sequence_length",
                                          "min_length",
                                          "num_beams",
                                          "output_attentions",
                                          "output_hidden_states",
                                          "output_past",
                                          "problem_type",
                                          "repetition_penalty",
                                          "return_dict",
                                          "temperature",
                                          "tokenizer_class",
                                          "top_k",
                                          "top_p"};
constexpr std::string_view idle_endings[] = {"_token_id", "_token_index", "_dropout", "_pdrop", "_version"};
// Keys that ask for nothing as long as they have this value.
constexpr std::pair<std::string_view, std::string_view> neutral_settings[] = {
    {"attention_bias", "false"},    {"full_attn_mod", "1"},
    {"interpolate_factor", "1"},    {"is_causal", "true"},
    {"lm_head_bias", "false"},      {"mlp_bias", "false"},
    {"partial_rotary_factor", "1"}, {"partial_rotary_factor", "1.0"},
    {"rope_interleaved", "false"},  {"use_bidirectional_attention", "false"},
    {"use_mrope", "false"}};

// Llama 3 lowers the frequencies whose wavelengths are long beside its original context, keeps the high ones, and
// interpolates between.
void llama3_rope_scaling(Settings& scaling, Rope& rope) {
  const auto number = [&](std::string_view key) { return static_cast<float>(scaling.number(key)); };
  const float factor = number("factor"), low = number("low_freq_factor"), high = number("high_freq_factor"),
              context = number("original_max_position_embeddings");
  require(low < high, "{} is not below high_freq_factor", scaling.path("low_freq_factor"));
  for (float& frequency : rope.frequencies) {
    const float wavelength = 2 * std::numbers::pi_v<float> / frequency;
    const float kept = std::clamp((context / wavelength - low) / (high - low), 0.0F, 1.0F);
    frequency = (1 - kept) * frequency / factor + kept * frequency;
  }
}

}  // namespace

Error unsupported(const std::string& key, std::string_view value) {
  return Error("ptec cannot build a model whose {} is {:.80}", key, value).help("{}", export_route);
}

void refuse_unread(const Settings& settings) {
  for (const auto& field : settings.unread()) {
    const std::pair<std::string_view, std::string_view> setting = field;
    const std::string_view key = setting.first;
    if (key.starts_with('_') || std::ranges::count(idle_keys, key) || std::ranges::count(neutral_settings, setting) ||
        std::ranges::any_of(idle_endings, [&](std::string_view ending) { return key.ends_with(ending); }))
      continue;
    throw unsupported(settings.path(key), setting.second)
        .note("{}", key == "quantization_config" ? "ptec can quantize the float checkpoint that this was made from"
                                                 : "if that setting does not change the results, remove it");
  }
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
  config.epsilon = settings.number("rms_norm_eps", 1e-6);
  config.attention_scale = 1 / std::sqrt(static_cast<double>(config.head_dim));
  config.tied = settings.flag("tie_word_embeddings");
  config.stop_tokens = settings.tokens("eos_token_id");
  return config;
}

Config read_llama_like(Settings& settings) {
  Config config = read_basics(settings);
  config.rope = read_rope(rope_parameters(settings), settings.number("rope_theta", 1e4), config.head_dim);
  config.sliding_rope = config.rope;
  read_activation(settings, "hidden_act", "silu", config);
  return config;
}

void read_activation(Settings& settings, const std::string& key, const std::string& fallback, Config& config) {
  const std::string activation = settings.text(key, fallback);
  config.gelu = activation == "gelu_pytorch_tanh";
  if (!config.gelu && activation != "silu") throw unsupported(key, activation);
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

void read_layer_types(Settings& settings, Config& config) {
  const std::vector<std::string> types = settings.texts("layer_types");
  require(types.empty() || std::ssize(types) == config.layers, "layer_types does not have one entry for each layer");
  for (size_t k = 0; k < types.size(); ++k) {
    config.is_sliding[k] = types[k] == "sliding_attention";
    if (!config.is_sliding[k] && types[k] != "full_attention") throw unsupported("layer type", types[k]);
  }
  require(config.sliding_window > 0 || std::ranges::count(config.is_sliding, true) == 0,
          "some layers have a sliding window, but it has no size");
}

Settings rope_parameters(Settings& settings) {
  const bool older = settings.has("rope_scaling");
  require(!older || !settings.has("rope_parameters"), "it has both rope_scaling and rope_parameters");
  return settings.part(older ? "rope_scaling" : "rope_parameters");
}

std::string rope_type(Settings& parameters) { return parameters.text("rope_type", parameters.text("type", "default")); }

Rope unscaled_rope(Settings& parameters, double theta, int64_t head_dim, double rotary_factor) {
  theta = parameters.number("rope_theta", theta);
  const auto rotary_dim = static_cast<int64_t>(static_cast<double>(head_dim) * std::min(rotary_factor, 2.0));
  require(rotary_factor <= 1 && rotary_dim > 0 && rotary_dim % 2 == 0, "RoPE cannot rotate {} of a head's {} elements",
          rotary_dim, head_dim);
  Rope rope;
  // Each step is rounded to f32, as the model was trained with those angles.
  for (int64_t k = 0; k < rotary_dim; k += 2) {
    const float exponent = static_cast<float>(k) / static_cast<float>(rotary_dim);
    rope.frequencies.push_back(1 / static_cast<float>(std::pow(theta, exponent)));
  }
  return rope;
}

void scale_rope(Settings& parameters, Rope& rope) {
  const std::string type = rope_type(parameters);
  if (type == "linear")
    for (float& frequency : rope.frequencies) frequency /= static_cast<float>(parameters.number("factor"));
  else if (type == "llama3")
    llama3_rope_scaling(parameters, rope);
  else if (type != "default")
    throw unsupported(parameters.path("rope_type"), type);
}

Rope read_rope(Settings parameters, double theta, int64_t head_dim) {
  Rope rope = unscaled_rope(parameters, theta, head_dim);
  scale_rope(parameters, rope);
  refuse_unread(parameters);
  return rope;
}

}  // namespace ptec::checkpoint
