// The blocks that families are built from. Each takes its module's path as transformers has it, which names its weights
// and its nodes.
#pragma once

#include "ir/graph.h"
#include "ir/method.h"
#include "models/decoder_weights.h"

namespace ptec::inline models {

// RoPE's cosines and sines at this call's positions.
struct RopeAngles {
  Value cosines, sines;
};

// What the layers with one kind of attention share.
struct AttentionInputs {
  Value mask;
  RopeAngles rope;
};

// A decoder that is being built.
struct DecoderContext {
  // The nodes that follow are this op of this module.
  void enter(std::string module, const char* op) {
    if (config.multimodal && module.starts_with("model")) module.replace(0, 5, "model.language_model");
    graph.set_origin(Origin{std::move(module), op});
  }

  Graph& graph;
  const checkpoint::Config& config;
  DecoderWeights weights;
  int64_t context = 0;  // How many tokens the KV cache holds.
  Value positions;      // Of this call's tokens: i64[n].
  // The first layer that needs one of these makes it.
  std::optional<AttentionInputs> full_attention, sliding_attention;
  std::optional<Constant> empty_kv_cache;
  // Each buffer of state and its new value, to be written at the end of the call.
  std::vector<std::pair<StateBuffer, Value>> state_updates;
};

// embedding.cpp
Value embedding_table(DecoderContext& decoder);
Value embed_tokens(DecoderContext& decoder, Value table, Value tokens);
Value lm_head(DecoderContext& decoder, Value table, Value x);

// projection.cpp
Value project(DecoderContext& decoder, const std::string& module, Value x, int64_t width, bool biased);
struct Projection {
  const char* name;  // Within its parent, such as ".q_proj".
  int64_t width;
};
// Several projections of `x`. With Config::fused, the module `fused_name` holds them all.
Values project_each(DecoderContext& decoder, const std::string& parent, Value x, const std::vector<Projection>& parts,
                    const char* fused_name, bool biased);

// norm.cpp
Value rms_norm(DecoderContext& decoder, const std::string& module, Value x);
Value layer_norm(DecoderContext& decoder, const std::string& module, Value x, double epsilon);

// rope.cpp
RopeAngles rope_angles(DecoderContext& decoder, const checkpoint::Rope& rope);
// `x` is [1, heads, n, head_dim].
Value apply_rope(Value x, const RopeAngles& angles);

// attention.cpp: causal grouped-query attention over a KV cache, for the layer `index`.
Value self_attention(DecoderContext& decoder, const std::string& module, int64_t index, Value x);

// heads.cpp: between [1, n, heads * head_dim] and [1, heads, n, head_dim].
Value split_heads(Value x, int64_t heads);
Value merge_heads(Value x);

// mlp.cpp: SwiGLU, or GeGLU.
Value gated_mlp(DecoderContext& decoder, const std::string& module, Value x);

// layer.cpp
Value add_residual(DecoderContext& decoder, const std::string& module, Value x, Value change);
// Llama's layer: attention and then an MLP, each after a norm.
Value pre_norm_layer(DecoderContext& decoder, const std::string& module, int64_t index, Value x);

}  // namespace ptec::inline models
