// What a Hugging Face config.json says about a decoder. The families differ only in these settings.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/numeric.h"

namespace ptec::checkpoint {

// A rotary embedding, which turns the first 2 * frequencies.size() elements of each head.
struct Rope {
  std::vector<float> frequencies;  // In radians for each position.
  float gain = 1;                  // Of the cosines and sines.
};

struct Config {
  int64_t vocabulary = 0, width = 0, mlp_width = 0, heads = 0, kv_heads = 0, head_width = 0;
  int64_t longest_context = 0;
  std::string_view context_limit = "max_position_embeddings";  // The setting that says so.
  std::vector<bool> slides;  // For each layer: whether a token sees only the last `window`, itself included.
  int64_t window = 0;
  Rope rope, sliding_rope;
  double epsilon = 0, attention_scale = 0, embedding_scale = 1;
  bool gelu = false;  // With tanh, in place of SiLU.
  bool tied = false;  // The embedding is the last layer's weight too.
  bool qkv_bias = false, output_bias = false, mlp_bias = false;
  bool fused = false;         // Queries, keys and values have one weight, as have the MLP's gate and up.
  bool head_norms = false;    // Queries and keys are normalized.
  bool output_norms = false;  // What attention and the MLP give is normalized too.
  double gain_offset = 0;     // Is added to each norm's weight.
  bool multimodal = false;    // The decoder is one part of the model.
  Ints stop_tokens;
};

// What to do about a model that these settings cannot describe.
inline constexpr std::string_view export_route =
    "export the model with torch.export and a static cache, and compile the .pt2: see docs/checkpoints.md";

// Refuses any setting that might change the results and has no place above.
Config read_config(std::string_view json);

}  // namespace ptec::checkpoint
