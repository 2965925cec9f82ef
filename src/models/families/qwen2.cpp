// Qwen 2 and 2.5: Llama with biases on the queries, keys and values.
#include "formats/checkpoint/config_parts.h"
#include "models/family.h"

namespace ptec::inline models {
namespace {

checkpoint::Config read_qwen2(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096})");
  expect_architecture(settings, "Qwen2ForCausalLM");
  checkpoint::Config config = read_llama_like(settings);
  read_window_of_later_layers(settings, config);
  config.qkv_bias = true;
  return config;
}

const RegisterFamily qwen2({.model_type = "qwen2", .read_config = read_qwen2});

}  // namespace

}  // namespace ptec::inline models
