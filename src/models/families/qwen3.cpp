// Qwen 3: Llama with QK norm.
#include "formats/checkpoint/config_parts.h"
#include "models/family.h"

namespace ptec::inline models {
namespace {

checkpoint::Config read_qwen3(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096,
                            "head_dim": 128})");
  expect_architecture(settings, "Qwen3ForCausalLM");
  checkpoint::Config config = read_llama_like(settings);
  read_window_of_later_layers(settings, config);
  config.qkv_bias = config.output_bias = settings.flag("attention_bias");
  config.qk_norm = true;
  return config;
}

const RegisterFamily qwen3({.model_type = "qwen3", .read_config = read_qwen3});

}  // namespace

}  // namespace ptec::inline models
