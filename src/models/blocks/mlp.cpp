#include "models/blocks/blocks.h"
#include "ops/elementwise.h"

namespace ptec::inline models {

Value activate(DecoderContext& decoder, const std::string& module, Value x) {
  const checkpoint::Config& config = decoder.config;
  decoder.enter(module + (config.fused ? ".activation_fn" : ".act_fn"),
                config.gelu ? "aten.gelu.default" : "aten.silu.default");
  return unary(config.gelu ? Unary::gelu_tanh : Unary::silu, x);
}

Value gated_mlp(DecoderContext& decoder, const std::string& module, Value x, const MlpForm& form) {
  const checkpoint::Config& config = decoder.config;
  const int64_t width = form.intermediate_size.value_or(config.intermediate_size);
  const Values gate_and_up =
      project_each(decoder, module, x, {{form.gate, width}, {form.up, width}}, ".gate_up_proj", config.mlp_bias);
  const Value gate = activate(decoder, module, gate_and_up[0]);
  decoder.enter(module, "aten.mul.Tensor");
  return project(decoder, module + form.down, gate * gate_and_up[1], config.hidden_size, config.mlp_bias);
}

}  // namespace ptec::inline models
