#include "passes/retype_io.h"

#include <algorithm>

#include "ops/create.h"
#include "ops/quantize.h"
#include "ops/shape.h"
#include "passes/picture_layout.h"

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
    if (!type || ports[k]->rgb) continue;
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

// The scaling stays ahead of the first layer. Inside its weights and bias, it would turn that layer's padding black,
// and change the weights that were quantized and measured.
Value scaled_pixels(Value bytes, const PixelScaling& scaling) {
  // A loop over three channels is too short for vectors, so a whole row is done at once if its length is known.
  const bool by_rows = bytes.size(-2).is_static();
  const Value levels = by_rows ? flatten(cast(bytes, DType::f32), -2) : cast(bytes, DType::f32);
  const int64_t count = levels.size(-1).value();
  std::vector<double> means, factors;
  for (int64_t k = 0; k < count; ++k) {
    means.push_back(scaling.mean[k % 3] * 255);
    factors.push_back(1 / (scaling.deviation[k % 3] * 255));
  }
  const auto row = [&](const std::vector<double>& numbers) {
    return constant(bytes.graph(), Tensor::of(DType::f32, {count}, numbers));
  };
  const Value centred = scaling.mean == PixelScaling{}.mean ? levels : levels - row(means);
  return reshape(centred * row(factors), bytes.shape());
}

}  // namespace

void rgb_io(Method& method, const PixelScaling& scaling) {
  Graph& graph = *method.graph;
  const Types types = types_of(graph.inputs());
  const std::vector<std::optional<PictureLayout>> layouts = picture_layouts(types);
  int next = 0;
  for (Port& port : method.inputs) {
    if (port.literal) continue;
    const int k = next++;
    const std::optional<PictureLayout>& layout = layouts[k];
    if (!layout || layout->channels != 3 || !is_float(types[k].dtype)) continue;
    if (std::ranges::count(method.outputs, k, &Port::updates) > 0)
      throw Error("the input {} is written to, so its form cannot be changed", port.name).help("leave --io out");
    port.rgb = {scaling, layout->channels_first};
    port.memory_order.clear();
    const Ints order = layout->to_channels_last();
    const Value old = graph.inputs()[k];
    graph.insert_after(old.producer());
    graph.set_origin(Origin{port.name, "input"});
    const Value bytes = graph.retype_input(k, {DType::u8, picked(types[k].shape, order)});
    graph.replace(old, permute(cast(scaled_pixels(bytes, scaling), types[k].dtype), inverse(order)));
  }
}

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
