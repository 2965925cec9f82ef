#include "passes/retype_io.h"

#include <algorithm>

#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec::inline passes {
namespace {

// `retype` gives an input's new type, if it has one. `restore` makes the old value from the new.
template <class Retype, class Restore>
void change_inputs(Method& method, const Retype& retype, const Restore& restore) {
  Graph& graph = *method.graph;
  const std::vector<const Port*> ports = tensor_ports(method.inputs);
  std::vector<bool> written(ports.size());
  for (const Port& output : method.outputs)
    if (output.updates) written[*output.updates] = true;
  for (size_t k = 0; k < ports.size(); ++k) {
    const Value old = graph.inputs()[k];
    const std::optional<Type> type = retype(old);
    if (!type) continue;
    if (!ports[k]->memory_order.empty() || written[k])
      throw Error("the input {} is {}, so its form cannot be changed", ports[k]->name,
                  ports[k]->memory_order.empty() ? "written to" : "not row-major")
          .help("leave --io out");
    graph.insert_after(old.producer());
    graph.set_origin(Origin{ports[k]->name, "input"});
    graph.replace(old, restore(graph.retype_input(k, *type)));
  }
}

template <class Change>
void change_outputs(Method& method, const Change& change) {
  Graph& graph = *method.graph;
  const std::vector<const Port*> ports = tensor_ports(method.outputs);
  Values outputs = graph.outputs();
  graph.insert_at_end();
  for (size_t k = 0; k < outputs.size(); ++k) {
    graph.set_origin(outputs[k].producer());
    if (!ports[k]->updates && !ports[k]->scalar) outputs[k] = change(outputs[k]);
  }
  graph.set_outputs(outputs);
}

// 256 levels over the ranges of all these quantized values.
Type uint8_type(const Values& values) {
  double low = 0, high = 0;
  for (const Value x : values) {
    const Encoding& e = *x.type().encoding;
    low = std::min(low, static_cast<double>(e.min - e.zero_points[0]) * e.scales[0]);
    high = std::max(high, static_cast<double>(e.max - e.zero_points[0]) * e.scales[0]);
  }
  const double scale = (high - low) / 255;
  return encoded(DType::u8, {.min = 0,
                             .max = 255,
                             .scales = {static_cast<float>(scale)},
                             .zero_points = {static_cast<int32_t>(std::lround(-low / scale))}});
}

}  // namespace

void channels_last_io(Method& method) {
  const Ints order = channels_last_order(4);
  change_inputs(
      method,
      [&](Value x) { return x.rank() == 4 ? std::optional(x.type().with(picked(x.shape(), order))) : std::nullopt; },
      [&](Value x) { return permute(x, inverse(order)); });
  change_outputs(method, [&](Value y) { return y.rank() == 4 ? permute(y, order) : y; });
}

void uint8_io(Method& method) {
  const auto as_uint8 = [](Value x) -> std::optional<Type> {
    Values quantized;
    for (const Use& use : x.uses())
      if (use.node->as<Quantize>()) quantized.push_back(use.node->output());
    if (quantized.empty() || quantized.size() < x.uses().size()) return std::nullopt;
    return uint8_type(quantized).with(x.shape());
  };
  change_inputs(method, as_uint8, [](Value bytes) { return add_op(Dequantize{}, {bytes}); });
  change_outputs(method, [](Value y) {
    return y.from<Dequantize>() ? add_op(Quantize{uint8_type(y.producer().inputs())}, {y}) : y;
  });
}

}  // namespace ptec::inline passes
