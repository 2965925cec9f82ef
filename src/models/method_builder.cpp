#include "models/method_builder.h"

#include "ops/state.h"

namespace ptec::inline models {
namespace {

std::string pytree(std::string_view type, std::string_view context, const std::string& children = "") {
  return fmt::format(R"({{"type": {}, "context": {}, "children_spec": [{}]}})", type, context, children);
}

}  // namespace

MethodBuilder::MethodBuilder(const checkpoint::Checkpoint& checkpoint, int64_t context)
    : layers_{.graph = *method_.graph,
              .config = checkpoint.config,
              .weights = DecoderWeights(checkpoint),
              .context = context} {}

Value MethodBuilder::add_input(Port port, const Shape& shape, const Tensor& example) {
  method_.inputs.push_back(std::move(port));
  method_.example_inputs.emplace_back(example);
  return layers_.graph.add_input({example.dtype(), shape});
}

Method MethodBuilder::finish(Port port, Value result, const TensorFilter& is_to_use) {
  Graph& graph = layers_.graph;
  graph.set_outputs({result});
  method_.outputs = {std::move(port)};
  for (const auto& [buffer, value] : layers_.state_updates) {
    graph.set_origin(Origin{buffer.name, "state"});
    graph.add_node(WriteState{buffer.name}, {value});
    method_.state.push_back(buffer);
  }
  layers_.weights.refuse_unused(is_to_use);

  const std::string leaf = pytree("null", "null"), tuple = R"("builtins.tuple")", none = R"("null")";
  const std::string arguments = pytree(tuple, none, join(std::vector(method_.inputs.size(), leaf))),
                    named = pytree(R"("builtins.dict")", R"("[]")");
  method_.in_spec = fmt::format("[1, {}]", pytree(tuple, none, arguments + ", " + named));
  method_.out_spec = fmt::format("[1, {}]", leaf);
  method_.stop_tokens = layers_.config.stop_tokens;
  method_.from_checkpoint = true;
  return method_;
}

}  // namespace ptec::inline models
