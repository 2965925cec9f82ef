// Mistral: Llama with a sliding window.
#include "formats/checkpoint/config_parts.h"
#include "models/family.h"

namespace ptec::inline models {
namespace {

checkpoint::Config read_mistral(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 131072, "eos_token_id": 2, "num_key_value_heads": 8,
                            "sliding_window": 4096})");
  expect_architecture(settings, "MistralForCausalLM");
  checkpoint::Config config = read_llama_like(settings);
  read_window_of_all_layers(settings, config);
  return config;
}

const RegisterFamily mistral({.model_type = "mistral", .read_config = read_mistral});

}  // namespace

}  // namespace ptec::inline models
