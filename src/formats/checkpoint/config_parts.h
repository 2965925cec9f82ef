// The parts of config.json that several families have. Defaults, and which of two settings wins, are as in
// transformers.
#pragma once

#include "formats/checkpoint/config.h"
#include "formats/checkpoint/settings.h"

namespace ptec::checkpoint {

Error unsupported(const std::string& key, std::string_view value);
// Of the keys that were not asked for, refuses those that are known to change the results, and passes over those that
// are known not to. The rest end up in Config::unknown_keys.
void refuse_unread(const Settings& settings);
void expect_architecture(Settings& settings, std::string_view expected);

// What every decoder has: sizes, the norms' epsilon, tying and stop tokens. No layer has a sliding window.
Config read_basics(Settings& settings);
// That, with `hidden_act` and one RoPE for all layers.
Config read_llama_like(Settings& settings);
void read_activation(Settings& settings, const std::string& key, const std::string& fallback, Config& config);

// `sliding_window`, if there is one, for every layer.
void read_window_of_all_layers(Settings& settings, Config& config);
// `sliding_window` from layer `max_window_layers` on, if `use_sliding_window` is set. Then read_layer_types.
void read_window_of_later_layers(Settings& settings, Config& config);
// `sliding_window` for all but the last of every `period` layers. Then read_layer_types.
void read_window_pattern(Settings& settings, int64_t period, Config& config);
// `layer_types`, if it is there, overrides which layers have the window, and which are recurrent.
void read_layer_types(Settings& settings, Config& config, std::optional<std::string_view> recurrent_type = {});

void read_experts(Settings& settings, std::string_view per_token_key, Config& config);
// The decoder of a multimodal model, from its `text_config`.
Config read_text_part(Settings& settings, std::string_view model_type, ConfigReader read);

// The object `rope_parameters`, or in older files `rope_scaling`.
Settings rope_parameters(Settings& settings);
std::string rope_type(Settings& parameters);
// Older files keep `theta` outside the parameters. `rotary_factor` is the share of a head that is rotated.
Rope unscaled_rope(Settings& parameters, double theta, int64_t head_dim, double rotary_factor = 1);
// Refuses a type other than default, linear, llama3, yarn and proportional. Yarn may lengthen the model's context.
void scale_rope(Settings& parameters, Rope& rope, Config& config);
// Both of those, and then refuse_unread.
Rope read_rope(Settings parameters, double theta, int64_t head_dim, Config& config, double rotary_factor = 1);

}  // namespace ptec::checkpoint
