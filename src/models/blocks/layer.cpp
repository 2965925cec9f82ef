#include "models/blocks/blocks.h"
#include "ops/elementwise.h"

namespace ptec::inline models {

Value add_residual(DecoderContext& decoder, const std::string& module, Value x, Value change) {
  decoder.enter(module, "aten.add.Tensor");
  return x + change;
}

Value pre_norm_layer(DecoderContext& decoder, const std::string& module, int64_t index, Value x) {
  Value y = self_attention(decoder, module + ".self_attn", index, rms_norm(decoder, module + ".input_layernorm", x));
  x = add_residual(decoder, module, x, y);
  y = gated_mlp(decoder, module + ".mlp", rms_norm(decoder, module + ".post_attention_layernorm", x));
  return add_residual(decoder, module, x, y);
}

}  // namespace ptec::inline models
