#include "ops/norm.h"

#include "models/blocks/blocks.h"
#include "ops/elementwise.h"

namespace ptec::inline models {

Value rms_norm(DecoderContext& decoder, const std::string& module, Value x) {
  const checkpoint::Config& config = decoder.config;
  decoder.enter(module, "aten.rms_norm.default");
  Value weight = decoder.graph.add(decoder.weights.get(module + ".weight", {x.size(-1).value()}));
  if (config.norm_weight_offset != 0) weight = weight + config.norm_weight_offset;
  return add_op(Norm{.centered = false, .epsilon = static_cast<float>(config.epsilon)}, {x, weight});
}

Value plain_rms_norm(DecoderContext& decoder, const std::string& module, Value x) {
  decoder.enter(module, "aten.rms_norm.default");
  return add_op(Norm{.centered = false, .epsilon = static_cast<float>(decoder.config.epsilon)}, {x});
}

Value layer_norm(DecoderContext& decoder, const std::string& module, Value x, double epsilon) {
  decoder.enter(module, "aten.layer_norm.default");
  const auto operand = [&](const char* name) {
    return decoder.graph.add(decoder.weights.get(module + name, {x.size(-1).value()}));
  };
  return add_op(Norm{.epsilon = static_cast<float>(epsilon)}, {x, operand(".weight"), operand(".bias")});
}

}  // namespace ptec::inline models
