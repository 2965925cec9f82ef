#include "models/blocks/blocks.h"
#include "ops/elementwise.h"

namespace ptec::inline models {

Value gated_mlp(DecoderContext& decoder, const std::string& module, Value x) {
  const checkpoint::Config& config = decoder.config;
  const int64_t width = config.intermediate_size;
  const Values gate_and_up =
      project_each(decoder, module, x, {{".gate_proj", width}, {".up_proj", width}}, ".gate_up_proj", config.mlp_bias);
  decoder.enter(module + (config.fused ? ".activation_fn" : ".act_fn"),
                config.gelu ? "aten.gelu.default" : "aten.silu.default");
  const Value gate = unary(config.gelu ? Unary::gelu_tanh : Unary::silu, gate_and_up[0]);
  decoder.enter(module, "aten.mul.Tensor");
  return project(decoder, module + ".down_proj", gate * gate_and_up[1], config.hidden_size, config.mlp_bias);
}

}  // namespace ptec::inline models
