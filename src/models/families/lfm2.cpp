// LFM2: a gated short convolution in place of attention in most layers.
#include <algorithm>

#include "formats/checkpoint/config_parts.h"
#include "models/family.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

struct Lfm2 {
  int64_t taps;
  bool conv_bias;
};

int64_t lfm2_intermediate_size(checkpoint::Settings& settings) {
  const int64_t given = settings.count("block_ff_dim", settings.count("intermediate_size"));
  const int64_t multiple = settings.count("block_multiple_of", 256);
  const double multiplier = settings.number("block_ffn_dim_multiplier", 0);
  if (!settings.flag("block_auto_adjust_ff_dim")) return given;
  const int64_t narrowed = 2 * given / 3;
  const double scaled = multiplier == 0 ? static_cast<double>(narrowed) : multiplier * static_cast<double>(narrowed);
  require(scaled >= 1 && scaled <= INT32_MAX, "an MLP cannot be {} wide", scaled);
  return multiplier == 0 ? narrowed : ceil_div(static_cast<int64_t>(scaled), multiple) * multiple;
}

checkpoint::Config read_lfm2(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"max_position_embeddings": 128000, "eos_token_id": 2, "num_key_value_heads": 8,
                            "intermediate_size": 12288, "block_auto_adjust_ff_dim": true,
                            "block_ffn_dim_multiplier": 1, "tie_word_embeddings": true})");
  expect_architecture(settings, "Lfm2ForCausalLM");
  checkpoint::Config config = read_basics(settings);
  config.rope = read_rope(rope_parameters(settings), settings.number("rope_theta", 1e6), config.head_dim, config);
  config.sliding_rope = config.rope;
  config.intermediate_size = lfm2_intermediate_size(settings);
  config.epsilon = settings.number("norm_eps", 1e-5);
  if (settings.has("tie_embedding")) config.tied = settings.flag("tie_embedding");
  config.qk_norm = true;
  if (settings.has("full_attn_idxs")) {
    const Ints attending = settings.tokens("full_attn_idxs");
    for (int64_t k = 0; k < config.layers; ++k) config.is_recurrent[k] = std::ranges::count(attending, k) == 0;
  }
  read_layer_types(settings, config, "conv");
  config.own = Lfm2{.taps = settings.count("conv_L_cache", 3), .conv_bias = settings.flag("conv_bias")};
  // The hub's files have these too, and transformers does not read them.
  settings.ignore_each({"block_dim", "block_mlp_init_scale", "block_norm_eps", "block_out_init_scale",
                        "block_use_swiglu", "block_use_xavier_init", "conv_dim", "conv_dim_out", "conv_use_xavier_init",
                        "num_heads", "theta", "use_pos_enc"});
  return config;
}

Value lfm2_short_conv(DecoderContext& decoder, const std::string& module, Value x) {
  const auto [taps, biased] = std::any_cast<Lfm2>(decoder.config.own);
  const int64_t width = decoder.config.hidden_size;
  const Value parts = project(decoder, module + ".in_proj", x, 3 * width, biased);
  decoder.enter(module, "aten.mul.Tensor");
  const Value in_gate = slice(parts, 2, 0, width), out_gate = slice(parts, 2, width, width);
  const Value y = causal_conv(decoder, module + ".conv", in_gate * slice(parts, 2, 2 * width, width), taps, biased);
  decoder.enter(module, "aten.mul.Tensor");
  return project(decoder, module + ".out_proj", out_gate * y, width, biased);
}

Value lfm2_layer(DecoderContext& decoder, const std::string& module, int64_t index, Value x) {
  Value y = rms_norm(decoder, module + ".operator_norm", x);
  y = decoder.config.is_recurrent[index]
          ? lfm2_short_conv(decoder, module + ".conv", y)
          : self_attention(decoder, module + ".self_attn", index, y,
                           {.q_norm = ".q_layernorm", .k_norm = ".k_layernorm", .o_proj = ".out_proj"});
  x = add_residual(decoder, module, x, y);
  y = rms_norm(decoder, module + ".ffn_norm", x);
  y = gated_mlp(decoder, module + ".feed_forward", y, {.gate = ".w1", .up = ".w3", .down = ".w2"});
  return add_residual(decoder, module, x, y);
}

const RegisterFamily lfm2(
    {.model_type = "lfm2", .read_config = read_lfm2, .layer = lfm2_layer, .final_norm = "model.embedding_norm"});

}  // namespace

}  // namespace ptec::inline models
