#include "runtime/ports.h"

#include <algorithm>
#include <cmath>

#include "ir/guards.h"
#include "ir/interpret.h"
#include "runtime/rgb_bytes.h"

namespace ptec::inline runtime {
namespace {

// Floats may be rounded to a narrower float, but no other change of value is silent.
Tensor converted(const Tensor& x, DType dtype, const std::string& name) {
  if (x.dtype() == dtype) return x;
  const auto refusal = [&] {
    return Error("input {} is {}, but the model takes {}", name, x.dtype(), dtype).help("convert it before saving it");
  };
  // Pixels as bytes, say, more likely lack their scaling than their conversion.
  if (is_float(dtype) && !is_float(x.dtype())) throw refusal();
  Tensor result = x.cast(dtype);
  const std::vector<double> before = x.values<double>(), after = result.values<double>();
  // The largest i64 becomes 2^63 as a double, so comparing would not show that this was too large.
  const bool may_saturate = is_float(x.dtype()) && dtype == DType::i64;
  for (size_t k = 0; k < before.size(); ++k)
    if (is_float(dtype) ? std::isfinite(before[k]) != std::isfinite(after[k])
                        : before[k] != after[k] || (may_saturate && before[k] >= 0x1p63))
      throw refusal().note("its element {} is {}, which {} cannot hold", k, before[k], dtype);
  return result;
}

std::vector<std::string> tensor_names(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port* port : tensor_ports(ports)) names.push_back(port->name);
  return names;
}

}  // namespace

bool are_in_order(const Arrays& arrays) {
  for (size_t k = 0; k < arrays.size(); ++k)
    if (!arrays[k].name.empty() && arrays[k].name != fmt::format("arr_{}", k)) return false;
  return true;
}

std::vector<const Array*> match_arrays(const std::vector<Port>& ports, const Arrays& arrays) {
  std::vector<const Array*> matched(ports.size());
  const std::vector<std::string> names = tensor_names(ports);
  const auto misfit = [&](Error error) {
    return std::move(error).help("the model takes {}", names.empty() ? "no arrays" : join(names));
  };
  if (are_in_order(arrays)) {
    size_t next = 0;
    for (size_t k = 0; k < ports.size(); ++k)
      if ((!ports[k].literal || (arrays.size() > names.size() && number_of(*ports[k].literal))) &&
          next++ < arrays.size())
        matched[k] = &arrays[next - 1];
    if (next != arrays.size()) throw misfit(Error("it has {}, not {}", counted(std::ssize(arrays), "array"), next));
    return matched;
  }
  std::map<std::string_view, size_t> places;
  for (size_t k = 0; k < ports.size(); ++k) places.emplace(ports[k].name, k);
  for (const Array& array : arrays) {
    if (!places.contains(array.name))
      throw misfit(Error("the model has no input called {}{}", array.name,
                         array.name.ends_with("weight") ? "; this may be a state_dict, which holds no inputs" : ""));
    if (matched[places[array.name]]) throw misfit(Error("the input {} is given twice", array.name));
    matched[places[array.name]] = &array;
  }
  for (size_t k = 0; k < ports.size(); ++k)
    if (!matched[k] && !ports[k].literal) throw misfit(Error("the input {} is missing", ports[k].name));
  return matched;
}

std::optional<Tensor> number_of(const Literal& literal) {
  if (const auto* flag = std::get_if<bool>(&literal)) return Tensor::of(DType::boolean, {}, Ints{*flag});
  if (const auto* integer = std::get_if<int64_t>(&literal)) return Tensor::of(DType::i64, {}, Ints{*integer});
  if (const auto* real = std::get_if<double>(&literal)) return Tensor::of(DType::f64, {}, std::vector{*real});
  return std::nullopt;
}

Tensor tensor_of(const Array& array) {
  require(!is_complex(array.dtype), "the array {} is complex", array.name);
  return {array.dtype, array.sizes, array.data};
}
Array array_of(std::string name, const Tensor& tensor) {
  return {std::move(name), tensor.dtype(), tensor.sizes(), tensor.bytes()};
}

Tensors graph_inputs(const Method& method, const Arrays& arrays, const SampleOptions::Listener& say) {
  const std::vector<const Array*> matched = match_arrays(method.inputs, arrays);
  Tensors tensors;
  for (size_t k = 0; k < matched.size(); ++k) {
    const Port& port = method.inputs[k];
    if (port.rgb && is_float(matched[k]->dtype)) {
      const Tensor floats = tensor_of(*matched[k]);
      tensors.push_back(within("input " + port.name, [&] { return to_rgb_bytes(floats, *port.rgb, say); }));
    } else if (!port.literal) {
      tensors.push_back(converted(tensor_of(*matched[k]), method.graph->inputs()[tensors.size()].dtype(), port.name));
    } else if (const std::optional<Tensor> number = number_of(*port.literal);
               matched[k] && number && tensor_of(*matched[k]).values<double>() != number->values<double>()) {
      throw Error("the export fixed input {} to {}", port.name, number->values<double>()[0])
          .help("pass that value, or export with a tensor in its place");
    }
  }
  return tensors;
}

Bindings bind_inputs(const Method& method, const Tensors& inputs) {
  Bindings sizes = bind_sizes(types_of(method.graph->inputs()), inputs, tensor_names(method.inputs));
  check_guards(method, sizes);
  return sizes;
}

Arrays output_arrays(const Method& method, const Tensors& results) {
  Arrays outputs;
  auto next = results.begin();
  for (const Port& port : method.outputs)
    if (const std::optional<Tensor> x = port.literal ? number_of(*port.literal) : *next++)
      outputs.push_back(array_of(port.name, *x));
  return outputs;
}

Arrays example_arrays(const Method& method) {
  if (method.example_inputs.size() != method.graph->inputs().size())
    throw Error("the model holds no example inputs").help("pass a .npz, .npy or .safetensors file of inputs");
  Arrays arrays;
  for (const Constant& example : method.example_inputs) arrays.push_back(array_of("", example.load()));
  return arrays;
}

}  // namespace ptec::inline runtime
