// Llama 2 and 3, and SmolLM2.
#include "formats/checkpoint/config_parts.h"
#include "models/family.h"

namespace ptec::inline models {
namespace {

checkpoint::Config read_llama(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 2048, "eos_token_id": 2})");
  expect_architecture(settings, "LlamaForCausalLM");
  checkpoint::Config config = read_llama_like(settings);
  config.qkv_bias = config.output_bias = settings.flag("attention_bias");
  config.mlp_bias = settings.flag("mlp_bias");
  return config;
}

const RegisterFamily llama({.model_type = "llama", .read_config = read_llama});

}  // namespace

}  // namespace ptec::inline models
