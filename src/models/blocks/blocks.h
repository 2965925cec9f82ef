// The blocks that families are built from. Each takes its module's path as transformers has it, which names its weights
// and its nodes.
#pragma once

#include <map>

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
  Value keys, values;  // The KV cache of the latest layer that has one.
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
  Value tokens;         // Unless the method takes embeddings.
  // The first layer that needs one of these makes it.
  std::optional<AttentionInputs> full_attention, sliding_attention;
  std::optional<Size> filled;  // How much of the KV cache is, after this call.
  Value per_layer_inputs;
  std::map<Ints, Constant> empty_states;  // By their sizes.
  // Each buffer of state and its new value, to be written at the end of the call.
  std::vector<std::pair<StateBuffer, Value>> state_updates;
};

// embedding.cpp
Value embedding_table(DecoderContext& decoder);
Value embed_tokens(DecoderContext& decoder, Value table, Value tokens);
Value lm_head(DecoderContext& decoder, Value table, Value x);

// projection.cpp
Value stored_weight(DecoderContext& decoder, const std::string& name, const Ints& sizes);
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
// With no weight.
Value plain_rms_norm(DecoderContext& decoder, const std::string& module, Value x);
Value layer_norm(DecoderContext& decoder, const std::string& module, Value x, double epsilon);

// rope.cpp
RopeAngles rope_angles(DecoderContext& decoder, const checkpoint::Rope& rope);
// `x` is [1, heads, n, head_dim].
Value apply_rope(Value x, const RopeAngles& angles);

// state.cpp
// Returns the whole cache, [1, heads, capacity, head_dim], with `rows` at `positions`.
Value put_in_cache(DecoderContext& decoder, const std::string& name, Value rows, Value positions, int64_t capacity);
// The same for one that holds the context, with `fresh` at this call's positions.
Value update_kv_cache(DecoderContext& decoder, const std::string& name, Value fresh);
// What the last call wrote, or zeros if this call is at position 0.
Value read_recurrent_state(DecoderContext& decoder, const std::string& name, const Ints& sizes);
void write_recurrent_state(DecoderContext& decoder, const std::string& name, Value x);

// attention.cpp: causal grouped-query attention over a KV cache, for the layer `index`.
struct AttentionForm {
  std::optional<int64_t> head_dim, kv_heads;  // In place of the model's.
  bool rope = true;
  bool norm_across_heads = false;  // Config::qk_norm takes all the heads as one.
  bool value_norm = false;
  bool keys_as_values = false;   // One projection gives both.
  bool shares_kv_cache = false;  // It reads that of the latest layer of its kind.
  bool gated = false;            // Each head of the queries' projection is followed by a gate for that head's result.
  const char *q_norm = ".q_norm", *k_norm = ".k_norm", *o_proj = ".o_proj";
};
Value self_attention(DecoderContext& decoder, const std::string& module, int64_t index, Value x,
                     const AttentionForm& form = {});

// softcap.cpp: attention over a KV cache, with Config::attention_softcap on its scores.
Value softcapped_attention(DecoderContext& decoder, Value queries, const AttentionInputs& inputs);

// causal_conv.cpp: a depthwise convolution over each token of [1, n, channels] and those before it.
Value causal_conv(DecoderContext& decoder, const std::string& module, Value x, int64_t taps, bool biased);

// delta_rule.cpp: linear attention by the gated delta rule. Each tensor is [key heads, group, n, width], where a group
// is the value heads that share a key head.
struct DeltaRuleInputs {
  Value queries, keys;  // With a group of 1.
  Value values;
  Value log_decay, beta;  // With a width of 1.
};
Value gated_delta_rule(DecoderContext& decoder, const std::string& module, const DeltaRuleInputs& inputs);

// delta_net.cpp: that rule with its projections, convolution and gate.
struct DeltaNetSizes {
  int64_t key_heads, value_heads, key_dim, value_dim, taps;
};
Value gated_delta_net(DecoderContext& decoder, const std::string& module, Value x, const DeltaNetSizes& sizes);

// experts.cpp
struct Routing {
  Value experts, weights;  // For each token: [n, experts per token].
};
Routing route(DecoderContext& decoder, const std::string& module, Value x);
Value mix_experts(DecoderContext& decoder, const std::string& module, Value x, const Routing& routing);

// heads.cpp: between [1, n, heads * head_dim] and [1, heads, n, head_dim].
Value split_heads(Value x, int64_t heads);
Value merge_heads(Value x);

// mlp.cpp: SwiGLU, or GeGLU.
struct MlpForm {
  std::optional<int64_t> intermediate_size;  // In place of the model's.
  const char *gate = ".gate_proj", *up = ".up_proj", *down = ".down_proj";
};
Value gated_mlp(DecoderContext& decoder, const std::string& module, Value x, const MlpForm& form = {});
Value activate(DecoderContext& decoder, const std::string& module, Value x);

// layer.cpp
Value add_residual(DecoderContext& decoder, const std::string& module, Value x, Value change);
// Llama's layer: attention and then an MLP, each after a norm.
Value pre_norm_layer(DecoderContext& decoder, const std::string& module, int64_t index, Value x);
// Gemma's: each has a norm after it too.
Value sandwich_norm_layer(DecoderContext& decoder, const std::string& module, int64_t index, Value x);

}  // namespace ptec::inline models
