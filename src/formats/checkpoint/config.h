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
  double theta = 0;
  float attention_factor = 1;  // Multiplies the cosines and sines.
};

// A mixture of experts, each of which is a gated MLP.
struct Experts {
  int64_t count = 0, per_token = 0, intermediate_size = 0;
  bool normalized = true;  // The weights of a token's experts add up to 1.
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
  // For each layer: whether a convolution or a recurrence takes the place of attention.
  std::vector<bool> is_recurrent;
  Rope rope, sliding_rope;
  Experts experts;
  double epsilon = 0, attention_scale = 0, embedding_scale = 1;
  double residual_scale = 1;  // Multiplies what each block adds to the residual stream.
  double logits_divisor = 1;
  double attention_softcap = 0, logits_softcap = 0;  // Unless it is 0, x becomes cap * tanh(x / cap).
  bool gelu = false;                                 // With tanh, in place of SiLU.
  bool tied = false;                                 // The embedding is the head's weight too.
  bool qkv_bias = false, output_bias = false, mlp_bias = false;
  bool fused = false;             // Queries, keys and values have one weight, as have the MLP's gate and up.
  bool qk_norm = false;           // Each head's queries and keys are normalized.
  double norm_weight_offset = 0;  // Is added to each norm's weight.
  bool multimodal = false;        // The decoder is one part of the model.
  Ints stop_tokens;
  std::vector<std::string> unknown_keys;  // That might change the results, each with its value.
  std::any own;                           // What only one family reads, in a struct of that family's file.
};

// What to do about a model that these settings cannot describe.
inline constexpr std::string_view export_route =
    "export the model with torch.export and a static cache, and compile the .pt2: see docs/checkpoints.md";

// For use before main starts: read_config is to call `read` for a config.json with this model_type.
using ConfigReader = Config (*)(Settings&);
void register_config_reader(std::string_view model_type, ConfigReader read);

Config read_config(std::string_view json);
// Lists them all, if it has any.
void refuse_unknown_keys(const Config& config);

}  // namespace ptec::checkpoint
