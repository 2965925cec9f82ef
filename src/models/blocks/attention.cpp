#include "ops/attention.h"

#include "base/pages.h"
#include "models/blocks/blocks.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"
#include "ops/state.h"

namespace ptec::inline models {
namespace {

Constant lazy_zeros(const Ints& sizes) {
  const Type type{DType::f32, shape_of(sizes)};
  return {type, hash_bytes(bytes_of("zeros " + to_string(type))), [sizes, size = type.largest_bytes()] {
            const std::shared_ptr<std::byte> memory = zeroed_pages(size);
            return Tensor(DType::f32, sizes, Bytes(memory, {memory.get(), size}));
          }};
}

Value causal_mask(DecoderContext& decoder, bool sliding) {
  const int64_t context = decoder.context, window = decoder.config.sliding_window;
  decoder.enter("model", "aten.le.Tensor");
  const Value keys = constant(decoder.graph, Tensor::of(DType::i64, {1, 1, 1, context}, range(0, context)));
  const Value queries = reshape(decoder.positions, {1, 1, decoder.positions.size(0), 1});
  const Value mask = less_equal(keys, queries);
  return sliding && window < context ? mask & greater(keys, queries - static_cast<double>(window)) : mask;
}

const AttentionInputs& attention_inputs(DecoderContext& decoder, bool sliding) {
  std::optional<AttentionInputs>& inputs = sliding ? decoder.sliding_attention : decoder.full_attention;
  const checkpoint::Rope& rope = sliding ? decoder.config.sliding_rope : decoder.config.rope;
  if (!inputs) inputs = AttentionInputs{.mask = causal_mask(decoder, sliding), .rope = rope_angles(decoder, rope)};
  return *inputs;
}

// Returns the whole cache, with `fresh` at this call's positions.
Value update_kv_cache(DecoderContext& decoder, const std::string& name, Value fresh) {
  const checkpoint::Config& config = decoder.config;
  if (!decoder.empty_kv_cache)
    decoder.empty_kv_cache = lazy_zeros({1, config.kv_heads, decoder.context, config.head_dim});
  const Value cache = decoder.graph.add(ReadState{name, *decoder.empty_kv_cache});
  const Value updated = add_op(Put{2}, {cache, decoder.positions, fresh});
  decoder.state_updates.emplace_back(
      StateBuffer{.name = name, .kind = StateBuffer::kv_cache, .positions = decoder.context}, updated);
  return updated;
}

}  // namespace

Value self_attention(DecoderContext& decoder, const std::string& module, int64_t index, Value x) {
  const checkpoint::Config& config = decoder.config;
  const int64_t head_dim = config.head_dim, q_width = config.heads * head_dim, kv_width = config.kv_heads * head_dim;
  Values qkv = project_each(decoder, module, x, {{".q_proj", q_width}, {".k_proj", kv_width}, {".v_proj", kv_width}},
                            ".qkv_proj", config.qkv_bias);
  Value &queries = qkv[0], &keys = qkv[1], &values = qkv[2];
  decoder.enter(module, "aten.view.default");
  for (Value& each : qkv) each = unflatten(each, -1, {each.size(-1) / head_dim, head_dim});
  if (config.qk_norm) {
    queries = rms_norm(decoder, module + ".q_norm", queries);
    keys = rms_norm(decoder, module + ".k_norm", keys);
  }
  const AttentionInputs& shared = attention_inputs(decoder, config.is_sliding[index]);
  decoder.enter(module, "aten.transpose.int");
  for (Value& each : qkv) each = transpose(each, 1, 2);
  decoder.enter(module, "apply_rotary_pos_emb");
  queries = apply_rope(queries, shared.rope);
  keys = apply_rope(keys, shared.rope);
  decoder.enter(module, "aten.index_copy_.default");
  keys = update_kv_cache(decoder, module + ".key_cache", keys);
  values = update_kv_cache(decoder, module + ".value_cache", values);
  decoder.enter(module, "aten.scaled_dot_product_attention.default");
  x = add_op(Attention{config.attention_scale}, {queries, keys, values, shared.mask});
  decoder.enter(module, "aten.transpose.int");
  return project(decoder, module + ".o_proj", merge_heads(x), config.hidden_size, config.output_bias);
}

}  // namespace ptec::inline models
