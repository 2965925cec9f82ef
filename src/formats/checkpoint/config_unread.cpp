// What becomes of the keys in config.json that a family does not read.
#include <algorithm>

#include "formats/checkpoint/config_parts.h"

namespace ptec::checkpoint {
namespace {

// Keys that have no part in the logits that transformers gives.
// clang-format off
constexpr std::string_view idle_keys[] = {
    // Generation, whose defaults older releases saved here.
    "assistant_confidence_threshold", "assistant_lookbehind", "bad_words_ids", "begin_suppress_tokens",
    "cache_implementation", "diversity_penalty", "do_sample", "early_stopping", "encoder_no_repeat_ngram_size",
    "encoder_repetition_penalty", "epsilon_cutoff", "eta_cutoff", "exponential_decay_length_penalty",
    "forced_decoder_ids", "length_penalty", "max_length", "max_new_tokens", "min_length", "min_p",
    "no_repeat_ngram_size", "num_assistant_tokens", "num_assistant_tokens_schedule", "num_beam_groups", "num_beams",
    "num_return_sequences", "remove_invalid_values", "repetition_penalty", "return_dict_in_generate", "suppress_tokens",
    "target_lookbehind", "temperature", "top_k", "top_p", "typical_p", "use_cache",
    // What any configuration may have.
    "add_cross_attention", "architectures", "attn_implementation", "auto_map", "chunk_size_feed_forward",
    "cross_attention_hidden_size", "custom_pipelines", "dtype", "experts_implementation", "finetuning_task", "id2label",
    "is_decoder", "is_encoder_decoder", "label2id", "model_type", "name_or_path", "num_labels", "output_attentions",
    "output_hidden_states", "output_past", "output_router_logits", "output_scores", "prefix", "problem_type",
    "pruned_heads", "return_dict", "task_specific_params", "tf_legacy_loss", "tie_encoder_decoder", "tokenizer_class",
    "torch_dtype", "torchscript", "use_bfloat16",
    // Training.
    "gradient_checkpointing", "initializer_factor", "initializer_range", "neftune_noise_alpha", "pretraining_tp",
    "router_aux_loss_coef", "use_flash_attention_2", "use_flash_attn",
    // Left by other tools, and by the code that a model was trained with.
    "is_llama_config", "keys_to_ignore_at_inference", "max_seq_len", "max_sequence_length", "max_window_layers",
    "model_max_length", "model_name", "organization", "perceiver_config", "pixel_shuffle_factor", "seq_length",
    "transformers.js_config", "use_resampler",
};
// clang-format on
constexpr std::string_view idle_beginnings[] = {"_", "unsloth_"};
constexpr std::string_view idle_endings[] = {"_token_id", "_token_ids", "_token_index",
                                             "_dropout",  "_pdrop",     "_version"};
// Keys that ask for nothing as long as they have this value.
constexpr std::pair<std::string_view, std::string_view> neutral_settings[] = {
    {"full_attn_mod", "1"},         {"interpolate_factor", "1"},      {"is_causal", "true"},
    {"partial_rotary_factor", "1"}, {"partial_rotary_factor", "1.0"}, {"per_layer_config", "{}"},
    {"attention_bias", "false"},    {"lm_head_bias", "false"},        {"mlp_bias", "false"},
    {"qk_layer_norms", "false"},    {"rope_interleaved", "false"},    {"use_bidirectional_attention", "false"},
    {"use_mrope", "false"},         {"use_sliding_window", "false"}};
// With any other value, these are known to change the results.
constexpr std::string_view decisive_keys[] = {"is_causal", "per_layer_config", "use_bidirectional_attention"};

bool is_idle(std::string_view key) {
  return std::ranges::count(idle_keys, key) > 0 ||
         std::ranges::any_of(idle_beginnings, [&](std::string_view part) { return key.starts_with(part); }) ||
         std::ranges::any_of(idle_endings, [&](std::string_view part) { return key.ends_with(part); });
}

}  // namespace

void refuse_unread(const Settings& settings) {
  for (const auto& field : settings.unread()) {
    const std::pair<std::string_view, std::string_view> setting = field;
    const auto [key, value] = setting;
    if (is_idle(key) || std::ranges::count(neutral_settings, setting) > 0) continue;
    if (key == "quantization_config")
      throw unsupported(settings.path(key), value)
          .note("ptec can quantize the float checkpoint that this was made from");
    if (std::ranges::count(decisive_keys, key) > 0) throw unsupported(settings.path(key), value);
    settings.note_unknown(key, value);
  }
}

}  // namespace ptec::checkpoint
