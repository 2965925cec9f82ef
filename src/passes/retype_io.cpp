#include "passes/retype_io.h"

#include <algorithm>

#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// Gives input `k` another type. `restore` makes the old value from the new.
template <class Restore>
void retype_input(Method& method, size_t k, const Type& type, const Restore& restore) {
  Graph& graph = *method.graph;
  const Port& port = *tensor_ports(method.inputs)[k];
  if (!port.memory_order.empty() ||
      std::ranges::any_of(method.outputs, [&](const Port& out) { return out.updates == k; }))
    throw Error("the input {} is {}, so its form cannot be changed", port.name,
                port.memory_order.empty() ? "written to" : "not row-major")
        .help("leave --io out");
  const Value old = graph.inputs()[k];
  graph.insert_after(old.producer());
  graph.set_origin(Origin{port.name, "input"});
  graph.replace(old, restore(graph.retype_input(k, type)));
}

template <class Change>
void change_outputs(Method& method, const Change& change) {
  Graph& graph = *method.graph;
  Values outputs = graph.outputs();
  graph.insert_at_end();
  for (size_t k = 0; k < outputs.size(); ++k) {
    graph.set_origin(outputs[k].producer());
    if (const Port& port = *tensor_ports(method.outputs)[k]; !port.updates && !port.scalar)
      outputs[k] = change(outputs[k]);
  }
  graph.set_outputs(outputs);
}

// 256 levels over the ranges of all these quantized values.
Type in_bytes(const Values& values) {
  double low = 0, high = 0;
  for (const Value x : values) {
    const Encoding& e = *x.type().encoding;
    low = std::min(low, static_cast<double>(e.min - e.zero_points[0]) * e.scales[0]);
    high = std::max(high, static_cast<double>(e.max - e.zero_points[0]) * e.scales[0]);
  }
  const double scale = (high - low) / 255;
  return encoded(DType::u8,
                 {0, 255, {}, {static_cast<float>(scale)}, {static_cast<int32_t>(std::lround(-low / scale))}});
}

}  // namespace

void channels_last_io(Method& method) {
  Graph& graph = *method.graph;
  const Ints order = channels_last_order(4);
  for (size_t k = 0; k < graph.inputs().size(); ++k)
    if (const Type type = graph.inputs()[k].type(); type.rank() == 4)
      retype_input(method, k, type.with(picked(type.shape, order)),
                   [&](Value x) { return permute(x, inverse(order)); });
  change_outputs(method, [&](Value y) { return y.rank() == 4 ? permute(y, order) : y; });
}

void uint8_io(Method& method) {
  Graph& graph = *method.graph;
  for (size_t k = 0; k < graph.inputs().size(); ++k) {
    const Value x = graph.inputs()[k];
    Values rounded;
    for (const Use& use : x.uses())
      if (use.node->as<Quantize>()) rounded.push_back(use.node->output());
    if (!rounded.empty() && rounded.size() == x.uses().size())
      retype_input(method, k, in_bytes(rounded).with(x.shape()),
                   [](Value bytes) { return add_op(Dequantize{}, {bytes}); });
  }
  change_outputs(method, [](Value y) {
    return y.from<Dequantize>() ? add_op(Quantize{in_bytes(y.producer().inputs())}, {y}) : y;
  });
}

}  // namespace ptec
