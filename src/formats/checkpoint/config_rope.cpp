// RoPE's frequencies, and the ways of scaling them to a longer context.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/checkpoint/config_parts.h"

namespace ptec::checkpoint {
namespace {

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

// YaRN does the same by the number of turns in the original context, and sharpens attention to make up for it.
void yarn_rope_scaling(Settings& scaling, Rope& rope, Config& config) {
  const auto original = static_cast<double>(scaling.count("original_max_position_embeddings", config.longest_context));
  const double factor = scaling.number("factor", static_cast<double>(config.longest_context) / original);
  const auto rotary_dim = static_cast<double>(2 * rope.frequencies.size());
  require(rope.theta > 1, "yarn cannot scale a rope_theta of {}", rope.theta);
  const auto index_with = [&](double turns) {
    return rotary_dim * std::log(original / (turns * 2 * std::numbers::pi)) / (2 * std::log(rope.theta));
  };
  double low = index_with(scaling.number("beta_fast", 32)), high = index_with(scaling.number("beta_slow", 1));
  if (!scaling.has("truncate") || scaling.flag("truncate")) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, rotary_dim - 1);
  const double span = high == low ? 0.001 : high - low;
  for (size_t k = 0; k < rope.frequencies.size(); ++k) {
    const double lowered = std::clamp((static_cast<double>(k) - low) / span, 0.0, 1.0);
    rope.frequencies[k] = static_cast<float>(rope.frequencies[k] * (lowered / factor + 1 - lowered));
  }

  const auto sharpening = [&](double weight) { return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1; };
  const double above = scaling.number("mscale", 0), below = scaling.number("mscale_all_dim", 0);
  const double usual = above > 0 && below > 0 ? sharpening(above) / sharpening(below) : sharpening(1);
  rope.attention_factor = static_cast<float>(scaling.number("attention_factor", usual));
  // Only YaRN's own code reads these.
  scaling.ignore_each({"attn_factor", "extrapolation_factor", "finetuned"});

  // People add yarn to a config.json, and leave its max_position_embeddings as it was.
  if (const auto reach = static_cast<int64_t>(std::min<double>(original * factor, INT32_MAX));
      reach > config.longest_context) {
    config.longest_context = reach;
    config.context_limit = "original_max_position_embeddings times yarn's factor";
  }
}

// Only the highest frequencies turn. Unlike a partial RoPE's, their pairs still lie half a head apart.
void proportional_rope_scaling(Settings& scaling, Rope& rope) {
  const double share = scaling.number("partial_rotary_factor", 1);
  require(share <= 1, "{} cannot be {}", scaling.path("partial_rotary_factor"), share);
  const auto turning = static_cast<size_t>(share * static_cast<double>(rope.frequencies.size()));
  const auto factor = static_cast<float>(scaling.number("factor", 1));
  for (size_t k = 0; k < rope.frequencies.size(); ++k)
    rope.frequencies[k] = k < turning ? rope.frequencies[k] / factor : 0;
}

}  // namespace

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
  Rope rope{.theta = theta};
  // Each step is rounded to f32, as the model was trained with those angles.
  for (int64_t k = 0; k < rotary_dim; k += 2) {
    const float exponent = static_cast<float>(k) / static_cast<float>(rotary_dim);
    rope.frequencies.push_back(1 / static_cast<float>(std::pow(theta, exponent)));
  }
  return rope;
}

void scale_rope(Settings& parameters, Rope& rope, Config& config) {
  const std::string type = rope_type(parameters);
  if (type == "linear")
    for (float& frequency : rope.frequencies) frequency /= static_cast<float>(parameters.number("factor"));
  else if (type == "llama3")
    llama3_rope_scaling(parameters, rope);
  else if (type == "yarn")
    yarn_rope_scaling(parameters, rope, config);
  else if (type == "proportional")
    proportional_rope_scaling(parameters, rope);
  else if (type != "default")
    throw unsupported(parameters.path("rope_type"), type);
  // A type that has no use for these ignores them.
  parameters.ignore_each({"factor", "original_max_position_embeddings"});
}

Rope read_rope(Settings parameters, double theta, int64_t head_dim, Config& config, double rotary_factor) {
  Rope rope = unscaled_rope(parameters, theta, head_dim, rotary_factor);
  scale_rope(parameters, rope, config);
  refuse_unread(parameters);
  return rope;
}

}  // namespace ptec::checkpoint
