// Phi-3: fused projections, partial RoPE, and LongRoPE.
#include <cmath>

#include "formats/checkpoint/config_parts.h"
#include "models/family.h"

namespace ptec::inline models {
namespace {

// Past the original context, LongRoPE rotates every position by other angles, those in the KV cache too. So the context
// ends there.
void longrope_scaling(checkpoint::Settings& parameters, int64_t original_context, checkpoint::Config& config) {
  std::vector<float>& frequencies = config.rope.frequencies;
  const std::vector<double> factors = parameters.numbers("short_factor");
  require(factors.size() == frequencies.size(), "{} has {} numbers, and should have {}",
          parameters.path("short_factor"), factors.size(), frequencies.size());
  for (size_t k = 0; k < factors.size(); ++k) frequencies[k] /= static_cast<float>(factors[k]);
  const auto original = static_cast<double>(original_context);
  const double growth = parameters.number("factor", static_cast<double>(config.longest_context) / original);
  const double usual_factor = growth <= 1 ? 1 : std::sqrt(1 + std::log(growth) / std::log(original));
  config.rope.attention_factor = static_cast<float>(parameters.number("attention_factor", usual_factor));
  parameters.ignore("long_factor");
  if (original_context >= config.longest_context) return;
  config.longest_context = original_context;
  config.context_limit = "original_max_position_embeddings, past which longrope changes its angles";
}

void read_phi3_rope(checkpoint::Settings& settings, checkpoint::Config& config) {
  checkpoint::Settings parameters = rope_parameters(settings);
  const double rotary_factor = parameters.number("partial_rotary_factor", settings.number("partial_rotary_factor", 1));
  config.rope = unscaled_rope(parameters, settings.number("rope_theta", 1e4), config.head_dim, rotary_factor);
  const int64_t original_context = settings.count("original_max_position_embeddings", 4096, /*least=*/2);
  parameters.ignore("original_max_position_embeddings");  // The model's own wins.
  // Early files have other names for longrope.
  if (const std::string type = rope_type(parameters); type == "longrope" || type == "su" || type == "yarn")
    longrope_scaling(parameters, original_context, config);
  else
    scale_rope(parameters, config.rope, config);
  refuse_unread(parameters);
  config.sliding_rope = config.rope;
}

checkpoint::Config read_phi3(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 4096, "eos_token_id": 32000, "rms_norm_eps": 1e-5})");
  expect_architecture(settings, "Phi3ForCausalLM");
  checkpoint::Config config = read_basics(settings);
  read_window_of_all_layers(settings, config);
  read_phi3_rope(settings, config);
  read_activation(settings, "hidden_act", "silu", config);
  config.fused = true;
  return config;
}

const RegisterFamily phi3({.model_type = "phi3", .read_config = read_phi3});

}  // namespace

}  // namespace ptec::inline models
