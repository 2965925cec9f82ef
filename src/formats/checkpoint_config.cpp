// Defaults, and which of two settings wins, are as in transformers.
#include "formats/checkpoint_config.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/text.h"
#include "formats/checkpoint_settings.h"

namespace ptec::checkpoint {
namespace {

// Which layers have a sliding window.
enum class Windows : uint8_t { none, all, later_layers, most_layers };

struct Family {
  std::string_view model_type, architecture, defaults;
  Windows windows = Windows::none;
  bool reads_attention_bias = false, reads_mlp_bias = false;
  bool qkv_bias = false, head_norms = false;
  bool phi = false;    // Fused weights, and a rotary embedding of its own.
  bool gemma = false;  // More norms, other scales, and a rotary embedding for each kind of layer.
};

constexpr Family families[] = {
    {.model_type = "llama",
     .architecture = "LlamaForCausalLM",
     .defaults = R"({"max_position_embeddings": 2048, "eos_token_id": 2})",
     .reads_attention_bias = true,
     .reads_mlp_bias = true},
    {.model_type = "mistral",
     .architecture = "MistralForCausalLM",
     .defaults = R"({"max_position_embeddings": 131072, "eos_token_id": 2, "num_key_value_heads": 8,
                     "sliding_window": 4096})",
     .windows = Windows::all},
    {.model_type = "qwen2",
     .architecture = "Qwen2ForCausalLM",
     .defaults = R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096})",
     .windows = Windows::later_layers,
     .qkv_bias = true},
    {.model_type = "qwen3",
     .architecture = "Qwen3ForCausalLM",
     .defaults = R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096,
                     "head_dim": 128})",
     .windows = Windows::later_layers,
     .reads_attention_bias = true,
     .head_norms = true},
    {.model_type = "phi3",
     .architecture = "Phi3ForCausalLM",
     .defaults = R"({"max_position_embeddings": 4096, "eos_token_id": 32000, "rms_norm_eps": 1e-5})",
     .windows = Windows::all,
     .phi = true},
    // Inside a multimodal model's configuration, even sizes are left out where they have these values.
    {.model_type = "gemma3_text",
     .architecture = "Gemma3ForCausalLM",
     .defaults = R"({"max_position_embeddings": 131072, "eos_token_id": 1, "vocab_size": 262208, "hidden_size": 2304,
                     "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
                     "num_key_value_heads": 4, "head_dim": 256, "sliding_window": 4096, "tie_word_embeddings": true})",
     .windows = Windows::most_layers,
     .reads_attention_bias = true,
     .head_norms = true,
     .gemma = true},
};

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
    if (name != expected) throw unsupported("architecture", name).note("of this family, it knows {}", expected);
}

const Family& family_of(const std::string& model_type) {
  const Family* family = std::ranges::find(families, model_type, &Family::model_type);
  if (family != std::end(families)) return *family;
  std::vector<std::string_view> names;
  for (const Family& each : families) names.push_back(each.model_type);
  throw unsupported("model_type", model_type).note("it knows {} and gemma3", join(names));
}

void read_windows(Settings& settings, Windows windows, Config& config) {
  const int64_t layers = settings.count("num_hidden_layers");
  require(layers <= 4096, "num_hidden_layers cannot be {}", layers);
  config.slides.resize(layers);
  if (windows == Windows::none) return;
  config.window = settings.count("sliding_window", 0);
  if (windows == Windows::all) return config.slides.assign(layers, config.window > 0);
  if (windows == Windows::later_layers) {
    if (!settings.flag("use_sliding_window")) config.window = 0;
    for (int64_t k = settings.count("max_window_layers", 28, 0); k < layers; ++k) config.slides[k] = config.window > 0;
  } else {
    const int64_t period = settings.count("sliding_window_pattern", 6);
    for (int64_t k = 0; k < layers; ++k) config.slides[k] = (k + 1) % period != 0;
  }
  const std::vector<std::string> types = settings.texts("layer_types");
  require(types.empty() || std::ssize(types) == layers, "layer_types does not have one entry for each layer");
  for (size_t k = 0; k < types.size(); ++k) {
    config.slides[k] = types[k] == "sliding_attention";
    if (!config.slides[k] && types[k] != "full_attention") throw unsupported("layer type", types[k]);
  }
  require(config.window > 0 || std::ranges::count(config.slides, true) == 0,
          "some layers have a sliding window, but it has no size");
}

// Llama 3 slows the waves that are long beside its first context, keeps the short ones, and blends those between.
void slow_long_waves(Settings& scaling, Rope& rope) {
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

// Past its first context, LongRoPE turns every position by other angles, those in the cache too. So we stop there.
void stretch_for_short_context(Settings& scaling, int64_t first_context, Rope& rope, Config& config) {
  const std::vector<double> factors = scaling.numbers("short_factor");
  require(factors.size() == rope.frequencies.size(), "{} has {} numbers, and should have {}",
          scaling.path("short_factor"), factors.size(), rope.frequencies.size());
  for (size_t k = 0; k < factors.size(); ++k) rope.frequencies[k] /= static_cast<float>(factors[k]);
  const auto first = static_cast<double>(first_context);
  const double growth = scaling.number("factor", static_cast<double>(config.longest_context) / first);
  rope.gain = static_cast<float>(
      scaling.number("attention_factor", growth <= 1 ? 1 : std::sqrt(1 + std::log(growth) / std::log(first))));
  scaling.has("long_factor");
  if (first_context >= config.longest_context) return;
  config.longest_context = first_context;
  config.context_limit = "original_max_position_embeddings, past which longrope changes its angles";
}

// Older files keep the base, and the share of a head that is turned, in `model` rather than with the rest.
Rope read_rope(Settings scaling, double base, Settings& model, const Family& family, Config& config) {
  base = scaling.number("rope_theta", base);
  const double share =
      family.phi ? scaling.number("partial_rotary_factor", model.number("partial_rotary_factor", 1)) : 1;
  const auto width = static_cast<int64_t>(static_cast<double>(config.head_width) * std::min(share, 2.0));
  require(share <= 1 && width > 0 && width % 2 == 0, "a rotary embedding cannot turn {} of a head's {} elements", width,
          config.head_width);
  Rope rope;
  // Each step is rounded to f32, as the model was trained with those angles.
  for (int64_t k = 0; k < width; k += 2)
    rope.frequencies.push_back(1 /
                               static_cast<float>(std::pow(base, static_cast<float>(k) / static_cast<float>(width))));

  const std::string type = scaling.text("rope_type", scaling.text("type", "default"));
  const int64_t first_context = family.phi ? model.count("original_max_position_embeddings", 4096, 2) : 0;
  if (family.phi) scaling.has("original_max_position_embeddings");  // The model's own wins.
  if (type == "linear")
    for (float& frequency : rope.frequencies) frequency /= static_cast<float>(scaling.number("factor"));
  else if (type == "llama3")
    slow_long_waves(scaling, rope);
  else if (family.phi && (type == "longrope" || type == "su"))
    stretch_for_short_context(scaling, first_context, rope, config);
  else if (type != "default")
    throw unsupported(scaling.path("rope_type"), type);
  refuse_unread(scaling);
  return rope;
}

void read_ropes(Settings& model, const Family& family, Config& config) {
  const bool older = model.has("rope_scaling");
  require(!older || !model.has("rope_parameters"), "it has both rope_scaling and rope_parameters");
  Settings scaling = model.part(older ? "rope_scaling" : "rope_parameters");
  if (!family.gemma) {
    config.rope = config.sliding_rope = read_rope(scaling, model.number("rope_theta", 1e4), model, family, config);
    return;
  }
  config.rope = read_rope(older ? scaling : scaling.part("full_attention"), model.number("rope_theta", 1e6), model,
                          family, config);
  config.sliding_rope =
      read_rope(scaling.part("sliding_attention"), model.number("rope_local_base_freq", 1e4), model, family, config);
  if (!older) refuse_unread(scaling);
}

Config read_decoder(Settings& settings, const Family& family) {
  settings.set_defaults(family.defaults);
  expect_architecture(settings, family.architecture);
  Config config;
  config.vocabulary = settings.count("vocab_size");
  config.width = settings.count("hidden_size");
  config.mlp_width = settings.count("intermediate_size");
  config.heads = settings.count("num_attention_heads");
  config.kv_heads = settings.count("num_key_value_heads", config.heads);
  require(config.heads % config.kv_heads == 0, "{} heads cannot share {} heads of keys and values", config.heads,
          config.kv_heads);
  config.head_width = settings.count("head_dim", config.width / config.heads);
  require(config.head_width <= 1 << 16, "a head cannot have {} elements", config.head_width);
  config.longest_context = settings.count("max_position_embeddings");
  read_windows(settings, family.windows, config);
  read_ropes(settings, family, config);

  const std::string key = family.gemma ? "hidden_activation" : "hidden_act";
  const std::string activation = settings.text(key, family.gemma ? "gelu_pytorch_tanh" : "silu");
  config.gelu = activation == "gelu_pytorch_tanh";
  if (!config.gelu && activation != "silu") throw unsupported(key, activation);
  config.epsilon = settings.number("rms_norm_eps", 1e-6);
  config.attention_scale = 1 / std::sqrt(family.gemma ? settings.number("query_pre_attn_scalar", 256)
                                                      : static_cast<double>(config.head_width));
  config.tied = settings.flag("tie_word_embeddings");
  config.output_bias = family.reads_attention_bias && settings.flag("attention_bias");
  config.qkv_bias = family.qkv_bias || config.output_bias;
  config.mlp_bias = family.reads_mlp_bias && settings.flag("mlp_bias");
  config.fused = family.phi;
  config.head_norms = family.head_norms;
  if (family.gemma) {
    config.output_norms = true;
    config.gain_offset = 1;
    config.embedding_scale = std::sqrt(static_cast<double>(config.width));
  }
  config.stop_tokens = settings.tokens("eos_token_id");
  refuse_unread(settings);
  return config;
}

}  // namespace

Config read_config(std::string_view json) {
  Settings settings(json);
  const std::string model_type = settings.text("model_type");
  if (model_type != "gemma3") return read_decoder(settings, family_of(model_type));

  settings.set_defaults(R"({"tie_word_embeddings": true})");
  expect_architecture(settings, "Gemma3ForConditionalGeneration");
  Settings text = settings.part("text_config");
  if (const std::string inner = text.text("model_type", "gemma3_text"); inner != "gemma3_text")
    throw unsupported(text.path("model_type"), inner);
  Config config = read_decoder(text, family_of("gemma3_text"));
  config.multimodal = true;
  config.tied = settings.flag("tie_word_embeddings");
  if (settings.has("eos_token_id")) config.stop_tokens = settings.tokens("eos_token_id");
  for (const std::string_view for_images : {"vision_config", "mm_tokens_per_image"}) settings.has(for_images);
  refuse_unread(settings);
  return config;
}

}  // namespace ptec::checkpoint
