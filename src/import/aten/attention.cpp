// Attention, alone and in PyTorch's fused layers.
#include "ops/attention.h"

#include <cmath>

#include "import/call.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

Value attention(Call& c) {
  if (c.real("dropout_p", 0) > 0) throw training_mode_error();
  c.ignore({"enable_gqa"});
  Values inputs{c.tensor("query"), c.tensor("key"), c.tensor("value")};
  if (const Value mask = c.optional("attn_mask")) inputs.push_back(with_rank(mask, 2));
  // An f32 mask may hold numbers that half queries cannot.
  const DType dtype = promote(c.dtype(), inputs.back().dtype());
  for (Value& x : inputs)
    if (is_float(x.dtype())) x = cast(x, dtype);
  Attention op{.causal = c.flag("is_causal", false)};
  const Size depth = inputs[0].size(-1);
  if (c.is_literal("scale"))
    op.scale = c.real("scale");
  else if (c.has("scale"))
    inputs[0] = inputs[0] * c.tensor("scale", dtype);
  else if (!depth.is_static())
    inputs[0] = inputs[0] / sqrt(size_value(c.graph(), depth, dtype));
  else if (depth != 0)
    op.scale = 1 / std::sqrt(depth.value());
  return add_op(op, inputs);
}

// Gives the result and, if `weighs`, the weights of each head. In these layers' masks, all but 0 hides a key.
Values multi_head(Call& c, Values inputs, int64_t heads, bool weighs) {
  const int64_t width = c.integer("embed_dim");
  require(heads > 0 && width % heads == 0, "{} features cannot be split among {}", width, counted(heads, "head"));
  for (int64_t k = 0; k < 3; ++k) {
    const auto third = [&](Call::Name name) { return slice(c.tensor(name), 0, k * width, width); };
    const Value projected = linear(inputs[k], third("qkv_weight"), third("qkv_bias"));
    inputs[k] = transpose(unflatten(projected, -1, {heads, width / heads}), 1, 2);
  }
  const bool by_batch = c.integer("mask_type", 1) == 1;
  if (const Value mask = c.optional("mask")) {
    const Value visible = ~cast(mask, DType::boolean);
    inputs.push_back(by_batch && mask.rank() == 2 ? unflatten(visible, 0, {mask.size(0), 1, 1}) : visible);
  }
  const int64_t depth = width / heads;
  const Attention op{.scale = 1 / std::sqrt(depth)};
  Value weights;
  if (weighs) {
    const Value scores = add_op(MatMul{true}, {inputs[0] * op.scale, inputs[1]});
    weights = softmax(inputs.size() == 4 ? where(inputs[3], scores, -INFINITY) : scores, -1);
  }
  const Value mixed = weighs ? matmul(weights, inputs[2]) : add_op(op, inputs);
  return {linear(flatten(transpose(mixed, 1, 2), 2), c.tensor("proj_weight"), c.tensor("proj_bias")), weights};
}

Values multi_head_layer(Call& c) {
  Values results = multi_head(c, {c.tensor("query"), c.tensor("key"), c.tensor("value")}, c.integer("num_head"),
                              c.flag("need_weights", true));
  if (c.flag("average_attn_weights", true) && results[1]) results[1] = mean(results[1], {1}, false);
  return results;
}

Value encoder_layer(Call& c) {
  const bool norm_first = c.flag("norm_first");
  const Norm op{true, c.real("eps")};
  const auto block = [&](Value x, Call::Name gain, Call::Name bias, const auto& layer) {
    const auto norm = [&](Value y) { return normalize(op, y, 1, c.tensor(gain), c.tensor(bias)); };
    return norm_first ? x + layer(norm(x)) : norm(x + layer(x));
  };
  const Value attended = block(c.tensor("src"), "norm_weight_1", "norm_bias_1",
                               [&](Value x) { return multi_head(c, {x, x, x}, c.integer("num_heads"), false)[0]; });
  return block(attended, "norm_weight_2", "norm_bias_2", [&](Value x) {
    x = linear(x, c.tensor("ffn_weight_1"), c.tensor("ffn_bias_1"));
    return linear(c.flag("use_gelu") ? unary(Unary::gelu, x) : relu(x), c.tensor("ffn_weight_2"),
                  c.tensor("ffn_bias_2"));
  });
}

const Importers attention_importers{
    {"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_attention_math",
     attention},
    {"_native_multi_head_attention", multi_head_layer},
    {"_transformer_encoder_layer_fwd", encoder_layer},
};

}  // namespace
}  // namespace ptec::inline importing
