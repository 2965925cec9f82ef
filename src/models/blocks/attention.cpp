#include "ops/attention.h"

#include "models/blocks/blocks.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

Value causal_mask(DecoderContext& decoder, bool sliding) {
  const int64_t context = decoder.context, window = decoder.config.sliding_window;
  decoder.enter("model", "aten.le.Tensor");
  const Value keys = constant(decoder.graph, Tensor::of(DType::i64, {1, 1, 1, context}, range(0, context)));
  const Value queries = reshape(decoder.positions, {1, 1, decoder.positions.size(0), 1});
  const Value mask = less_equal(keys, queries);
  return sliding && window < context ? mask & greater(keys, queries - static_cast<double>(window)) : mask;
}

AttentionInputs& attention_inputs(DecoderContext& decoder, bool sliding) {
  std::optional<AttentionInputs>& inputs = sliding ? decoder.sliding_attention : decoder.full_attention;
  const checkpoint::Rope& rope = sliding ? decoder.config.sliding_rope : decoder.config.rope;
  if (!inputs) inputs = AttentionInputs{.mask = causal_mask(decoder, sliding), .rope = rope_angles(decoder, rope)};
  return *inputs;
}

// Each is [1, n, heads * head_dim]. A layer that shares a KV cache has only the queries.
Values project_qkv(DecoderContext& decoder, const std::string& module, Value x, const AttentionForm& form) {
  const checkpoint::Config& config = decoder.config;
  const int64_t head_dim = form.head_dim.value_or(config.head_dim),
                kv_width = form.kv_heads.value_or(config.kv_heads) * head_dim;
  std::vector<Projection> parts{{".q_proj", config.heads * head_dim * (form.gated ? 2 : 1)}};
  if (!form.shares_kv_cache) parts.push_back({".k_proj", kv_width});
  if (!form.shares_kv_cache && !form.keys_as_values) parts.push_back({".v_proj", kv_width});
  Values qkv = project_each(decoder, module, x, parts, ".qkv_proj", config.qkv_bias);
  if (qkv.size() == 2) qkv.push_back(qkv.back());
  return qkv;
}

}  // namespace

Value self_attention(DecoderContext& decoder, const std::string& module, int64_t index, Value x,
                     const AttentionForm& form) {
  const checkpoint::Config& config = decoder.config;
  const int64_t head_dim = form.head_dim.value_or(config.head_dim);
  Values qkv = project_qkv(decoder, module, x, form);
  const auto normalize_qk = [&] {
    qkv[0] = rms_norm(decoder, module + form.q_norm, qkv[0]);
    if (!form.shares_kv_cache) qkv[1] = rms_norm(decoder, module + form.k_norm, qkv[1]);
  };
  Value gate;
  if (form.gated) {
    decoder.enter(module, "aten.chunk.default");
    const Value pairs = unflatten(qkv[0], -1, {config.heads, 2 * head_dim});
    qkv[0] = flatten(slice(pairs, -1, 0, head_dim), 2);
    gate = flatten(slice(pairs, -1, head_dim, head_dim), 2);
  }
  if (config.qk_norm && form.norm_across_heads) normalize_qk();
  decoder.enter(module, "aten.view.default");
  for (Value& each : qkv) each = unflatten(each, -1, {each.size(-1) / head_dim, head_dim});
  if (config.qk_norm && !form.norm_across_heads) normalize_qk();
  if (form.value_norm && !form.shares_kv_cache) qkv[2] = plain_rms_norm(decoder, module + ".v_norm", qkv[2]);

  AttentionInputs& shared = attention_inputs(decoder, config.is_sliding[index]);
  decoder.enter(module, "aten.transpose.int");
  for (Value& each : qkv) each = transpose(each, 1, 2);
  if (form.rope) {
    decoder.enter(module, "apply_rotary_pos_emb");
    qkv[0] = apply_rope(qkv[0], shared.rope);
    if (!form.shares_kv_cache) qkv[1] = apply_rope(qkv[1], shared.rope);
  }
  if (!form.shares_kv_cache) {
    decoder.enter(module, "aten.index_copy_.default");
    shared.keys = update_kv_cache(decoder, module + ".key_cache", qkv[1]);
    shared.values = update_kv_cache(decoder, module + ".value_cache", qkv[2]);
  }

  decoder.enter(module, "aten.scaled_dot_product_attention.default");
  x = config.attention_softcap > 0
          ? softcapped_attention(decoder, qkv[0], shared)
          : add_op(Attention{config.attention_scale}, {qkv[0], shared.keys, shared.values, shared.mask});
  decoder.enter(module, "aten.transpose.int");
  x = merge_heads(x);
  if (gate) {
    decoder.enter(module, "aten.sigmoid.default");
    x = x * sigmoid(gate);
  }
  return project(decoder, module + form.o_proj, x, config.hidden_size, config.output_bias);
}

}  // namespace ptec::inline models
