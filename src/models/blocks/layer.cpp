#include "models/blocks/blocks.h"
#include "ops/elementwise.h"

namespace ptec::inline models {

Value add_residual(DecoderContext& decoder, const std::string& module, Value x, Value change) {
  decoder.enter(module, "aten.add.Tensor");
  const double scale = decoder.config.residual_scale;
  return x + (scale == 1 ? change : change * scale);
}

Value pre_norm_layer(DecoderContext& decoder, const std::string& module, int64_t index, Value x) {
  Value y = self_attention(decoder, module + ".self_attn", index, rms_norm(decoder, module + ".input_layernorm", x));
  x = add_residual(decoder, module, x, y);
  y = gated_mlp(decoder, module + ".mlp", rms_norm(decoder, module + ".post_attention_layernorm", x));
  return add_residual(decoder, module, x, y);
}

Value sandwich_norm_layer(DecoderContext& decoder, const std::string& module, int64_t index, Value x) {
  Value y = self_attention(decoder, module + ".self_attn", index, rms_norm(decoder, module + ".input_layernorm", x));
  x = add_residual(decoder, module, x, rms_norm(decoder, module + ".post_attention_layernorm", y));
  y = gated_mlp(decoder, module + ".mlp", rms_norm(decoder, module + ".pre_feedforward_layernorm", x));
  return add_residual(decoder, module, x, rms_norm(decoder, module + ".post_feedforward_layernorm", y));
}

}  // namespace ptec::inline models
