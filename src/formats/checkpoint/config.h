// What a Hugging Face config.json says about a decoder. Each family in models/families/ fills it in.
#pragma once

#include <any>
#include <string>
#include <string_view>
#include <vector>

#include "base/numeric.h"

namespace ptec::checkpoint {

class Settings;

// RoPE, the rotary position embedding. It rotates the first 2 * frequencies.size() elements of each head.
struct Rope {
  std::vector<float> frequencies;  // In radians for each position.
  float attention_factor = 1;      // Multiplies the cosines and sines.
};

struct Config {
  std::string model_type;
  int64_t vocab_size = 0, hidden_size = 0, intermediate_size = 0;
  int64_t layers = 0, heads = 0, kv_heads = 0, head_dim = 0;
  int64_t longest_context = 0;
  std::string_view context_limit = "max_position_embeddings";  // The setting that says so.
  // For each layer: whether a token sees only the last `sliding_window`, itself included.
  std::vector<bool> is_sliding;
  int64_t sliding_window = 0;
  Rope rope, sliding_rope;
  double epsilon = 0, attention_scale = 0, embedding_scale = 1;
  bool gelu = false;  // With tanh, in place of SiLU.
  bool tied = false;  // The embedding is the head's weight too.
  bool qkv_bias = false, output_bias = false, mlp_bias = false;
  bool fused = false;             // Queries, keys and values have one weight, as have the MLP's gate and up.
  bool qk_norm = false;           // Each head's queries and keys are normalized.
  double norm_weight_offset = 0;  // Is added to each norm's weight.
  bool multimodal = false;        // The decoder is one part of the model.
  Ints stop_tokens;
  std::any own;  // What only one family reads, in a struct of that family's file.
};

// What to do about a model that these settings cannot describe.
inline constexpr std::string_view export_route =
    "export the model with torch.export and a static cache, and compile the .pt2: see docs/checkpoints.md";

// For use before main starts: read_config is to call `read` for a config.json with this model_type.
using ConfigReader = Config (*)(Settings&);
void register_config_reader(std::string_view model_type, ConfigReader read);

// Refuses any setting that might change the results and that the family's reader did not ask for.
Config read_config(std::string_view json);

}  // namespace ptec::checkpoint
