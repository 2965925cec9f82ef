#include "runtime/describe_ports.h"

#include <algorithm>

#include "runtime/preprocessing.h"

namespace ptec::inline runtime {
namespace {

// All but what a tensor's type gives.
MethodReport::Port bare_port(const Port& port, bool input) {
  MethodReport::Port row{.name = port.name, .input = input};
  if (port.updates) row.note = "the input, updated in place";
  if (!port.literal) return row;
  constexpr const char* python_types[] = {"None", "bool", "int", "float", "str"};
  row.dtype = python_types[port.literal->index()];
  std::visit(
      [&]<class T>(const T& value) {
        if constexpr (!std::is_same_v<T, std::monostate>) row.note = fmt::format("fixed to {}", value);
      },
      *port.literal);
  return row;
}

void set_layout(MethodReport::Port& row, const Ints& dim_order) {
  row.dim_order = dim_order.empty() ? range(0, std::ssize(row.sizes)) : dim_order;
  row.layout = std::ranges::is_sorted(dim_order) ? "row-major" : dim_order.back() == 1 ? "channels-last" : "permuted";
}

void set_type(MethodReport::Port& row, const Port& port, const Type& type) {
  if (port.scalar && !row.input) {
    row.dtype = type.dtype == DType::boolean ? "bool" : is_float(type.dtype) ? "float" : "int";
    return;
  }
  if (port.scalar) row.note = "a Python integer, passed as a tensor";
  row.dtype = to_string(type.dtype);
  for (const Size& size : type.shape) row.sizes.push_back(size.upper());
  row.dynamic = !type.is_static();
  row.shape = fmt::format("[{}]", join(type.shape, ","));
  set_layout(row, port.memory_order);
  if (!type.encoding) return;
  row.scale = type.encoding->scales[0];
  row.zero_point = type.encoding->zero_points[0];
}

void set_rgb(MethodReport::Port& row, const std::optional<RgbInput>& rgb) {
  if (!rgb) return;
  row.layout = "channels-last";
  row.note = "RGB bytes, to which it applies the " + scaling_text(rgb->scaling);
}

void set_declared(MethodReport::Port& row, const pte::Value& value) {
  const auto* tensor = std::get_if<pte::Tensor>(&value);
  if (!tensor) {
    if (row.dtype.empty())
      row.dtype = std::holds_alternative<bool>(value)     ? "bool"
                  : std::holds_alternative<double>(value) ? "float"
                                                          : "int";
    return;
  }
  row.dtype = to_string(tensor->dtype);
  row.sizes = tensor->sizes;
  row.dynamic = tensor->dynamic;
  row.shape = fmt::format("{}[{}]", tensor->dynamic ? "up to " : "", join(tensor->sizes, ","));
  set_layout(row, tensor->dim_order);
}

}  // namespace

std::vector<MethodReport::Port> describe_ports(const Method& method) {
  std::vector<MethodReport::Port> rows;
  for (const bool input : {true, false}) {
    auto next = (input ? method.graph->inputs() : method.graph->outputs()).begin();
    for (const Port& port : input ? method.inputs : method.outputs) {
      rows.push_back(bare_port(port, input));
      if (!port.literal) set_type(rows.back(), port, next++->type());
      set_rgb(rows.back(), port.rgb);
    }
  }
  return rows;
}

std::vector<MethodReport::Port> describe_ports(const Method& method, const pte::Method& program) {
  std::vector<MethodReport::Port> rows;
  for (const bool input : {true, false}) {
    const std::vector<Port>& ports = input ? method.inputs : method.outputs;
    for (size_t k = 0; k < ports.size(); ++k) {
      MethodReport::Port& row = rows.emplace_back(bare_port(ports[k], input));
      set_declared(row, program.values[(input ? program.inputs : program.outputs)[k]]);
      set_rgb(row, ports[k].rgb);
      if (!program.notes) continue;
      const pte::Notes::Port& noted = (input ? program.notes->inputs : program.notes->outputs)[k];
      row.scale = noted.scale;
      row.zero_point = noted.zero_point;
      if (program.notes->channels_last && row.sizes.size() == 4) row.layout = "channels-last";
    }
  }
  return rows;
}

}  // namespace ptec::inline runtime
