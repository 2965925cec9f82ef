#include "models/blocks/blocks.h"
#include "ops/elementwise.h"
#include "ops/norm.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

// Scales each row to the length `length`.
Value l2_norm(Value x, double length) {
  constexpr double epsilon = 1e-6;
  const auto width = static_cast<double>(x.size(-1).value());
  return add_op(Norm{.centered = false, .epsilon = epsilon / width}, {x}) * (length / std::sqrt(width));
}

Value softplus(Value x) { return relu(x) + log(1 + exp(-abs(x))); }

}  // namespace

Value gated_delta_net(DecoderContext& decoder, const std::string& module, Value x, const DeltaNetSizes& sizes) {
  const int64_t key_width = sizes.key_heads * sizes.key_dim, value_width = sizes.value_heads * sizes.value_dim;
  const auto projected = [&](const char* name, int64_t width) {
    return project(decoder, module + name, x, width, /*biased=*/false);
  };
  const Value gate = projected(".in_proj_z", value_width), a = projected(".in_proj_a", sizes.value_heads),
              b = projected(".in_proj_b", sizes.value_heads);
  Value qkv = projected(".in_proj_qkv", 2 * key_width + value_width);
  qkv = activate(decoder, module, causal_conv(decoder, module + ".conv1d", qkv, sizes.taps, /*biased=*/false));

  decoder.enter(module, "gated_delta_rule");
  const Size count = x.size(1);
  const auto by_head = [&](Value y, int64_t width) {
    return permute(reshape(y, {count, sizes.key_heads, y.size(-1) / (sizes.key_heads * width), width}), {1, 2, 0, 3});
  };
  const Value rate = exp(stored_weight(decoder, module + ".A_log", {sizes.value_heads}));
  const Value step = softplus(a + stored_weight(decoder, module + ".dt_bias", {sizes.value_heads}));
  const DeltaRuleInputs inputs{.queries = l2_norm(by_head(slice(qkv, 2, 0, key_width), sizes.key_dim),
                                                  1 / std::sqrt(static_cast<double>(sizes.key_dim))),
                               .keys = l2_norm(by_head(slice(qkv, 2, key_width, key_width), sizes.key_dim), 1),
                               .values = by_head(slice(qkv, 2, 2 * key_width, value_width), sizes.value_dim),
                               .log_decay = by_head(step * -rate, 1),
                               .beta = by_head(sigmoid(b), 1)};
  Value y = permute(gated_delta_rule(decoder, module, inputs), {2, 0, 1, 3});

  // Unlike the model's other norms, this one has no offset to its weight.
  y = plain_rms_norm(decoder, module + ".norm", y);
  y = reshape(y * stored_weight(decoder, module + ".norm.weight", {sizes.value_dim}), gate.shape());
  return project(decoder, module + ".out_proj", y * unary(Unary::silu, gate), decoder.config.hidden_size,
                 /*biased=*/false);
}

}  // namespace ptec::inline models
