#include "backends/xnnpack/verify_payload.h"

#include <cmath>

#include "backends/partition.h"
#include "backends/xnnpack/packing.h"

namespace ptec::inline backends {
namespace {

using xnn::Datatype;

bool carries(Datatype datatype, DType dtype) {
  switch (datatype) {
    case Datatype::f32: return dtype == DType::f32;
    case Datatype::f16: return dtype == DType::f16;
    case Datatype::qint8: return dtype == DType::i8;
    case Datatype::quint8: return dtype == DType::u8 || dtype == DType::boolean;
    default: return false;
  }
}

uint64_t stored_bytes(const xnn::Value& value) {
  const int64_t count = product(value.dims);
  switch (value.datatype) {
    case Datatype::f32:
    case Datatype::qint32:
    case Datatype::qcint32: return checked_mul(count, 4);
    case Datatype::f16: return checked_mul(count, 2);
    case Datatype::qcint4:
    case Datatype::qbint4:  // Each row starts on a byte.
      return count == 0 || value.dims.empty() ? count : count / value.dims.back() * ceil_div(value.dims.back(), 2);
    default: return count;
  }
}

void check_data(const xnn::Data& data, uint64_t needed, const pte::Program& program) {
  if (data.key.empty()) return require(data.size == needed, "it needs {} bytes, but has {}", needed, data.size);
  const auto blob = program.named.find(data.key);
  require(blob != program.named.end(), "the key \"{}\" is not among the program's", data.key);
  const uint64_t found = program.blobs.at(blob->second).size;
  require(data.size == needed && found == needed, "it needs {} bytes of \"{}\", but asks for {} and finds {}", needed,
          data.key, data.size, found);
}

void check_value(const xnn::Value& value, const pte::Program& program) {
  require(value.dims.size() <= 6, "its rank is {}, and the limit is 6", value.dims.size());
  require(std::isnormal(value.scale) && value.scale > 0, "its scale is {}", value.scale);
  const int lowest = value.datatype == Datatype::qint8 ? -128 : 0;
  require(value.zero_point >= lowest && value.zero_point <= lowest + 255, "its zero point is {}", value.zero_point);
  if (value.constant) check_data(*value.constant, stored_bytes(value), program);
  if (!value.scales) return;
  require(value.channel_dim >= 0 && value.channel_dim < std::ssize(value.dims), "its channel axis is out of range");
  if (value.datatype != Datatype::qbint4) return check_data(*value.scales, 4 * value.dims[value.channel_dim], program);
  require(value.dims.size() == 2 && value.group_size > 0 && value.dims[1] % value.group_size == 0,
          "it is not a matrix whose rows divide into groups of {}", value.group_size);
  check_data(*value.scales, 2 * (product(value.dims) / value.group_size), program);
}

void check_arguments(const char* side, const xnn::Graph& graph, const std::vector<int>& values,
                     const pte::Method& method, const std::vector<int>& tensors) {
  require(values.size() == tensors.size(), "it has {} {}s, but the call has {}", values.size(), side, tensors.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const xnn::Value& value = graph.values[values[i]];
    const auto& tensor = std::get<pte::Tensor>(method.values.at(tensors[i]));
    require(!value.constant, "{} {} is a constant", side, i);
    require(carries(value.datatype, tensor.dtype), "the datatype of {} {} does not suit {}", side, i, tensor.dtype);
    Ints dims;
    for (const int64_t axis : tensor.dim_order) dims.push_back(tensor.sizes.at(axis));
    if (tensor.dynamic ? dims.size() != value.dims.size() : dims != value.dims)
      throw Error("{} {} is [{}], but its tensor is [{}]", side, i, join(value.dims), join(dims));
  }
}

void check_flow(const xnn::Graph& graph) {
  std::vector<bool> defined;
  for (const xnn::Value& value : graph.values) defined.push_back(value.constant.has_value());
  for (const int input : graph.inputs) defined[input] = true;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const xnn::Node& node = graph.nodes[n];
    for (size_t position = 0; position < node.inputs.size(); ++position) {
      const int input = node.inputs[position];
      require(defined[input], "node {} reads value {} before it is written", n, input);
      require(!graph.values[input].constant || xnnpack::is_packed(node, position),
              "node {} reads value {}, a constant, after it is freed", n, input);
    }
    require(!defined[node.output], "node {} writes value {}, which has its contents already", n, node.output);
    defined[node.output] = true;
  }
  for (const int output : graph.outputs) require(defined[output], "no node writes value {}, an output", output);
}

}  // namespace

// What would be a refusal in a user's file is a bug in a payload of ours.
void check_xnnpack_call(const pte::Program& program, const pte::Method& method, const pte::DelegateCall& call) try {
  const pte::Delegate& delegate = method.delegates.at(call.delegate);
  const xnn::Graph graph = xnn::read(delegate.payload);
  for (size_t i = 0; i < graph.values.size(); ++i) try {
      check_value(graph.values[i], program);
    } catch (const Error& error) {
      throw error.within(fmt::format("value {}", i));
    }
  require(graph.inputs.size() + graph.outputs.size() <= most_delegate_arguments, "it has more than {} arguments",
          most_delegate_arguments);
  check_arguments("input", graph, graph.inputs, method, call.inputs);
  check_arguments("output", graph, graph.outputs, method, call.outputs);
  check_flow(graph);
} catch (const Error& error) {
  throw Bug("its XNNPACK payload is malformed: {}", error.what());
}

}  // namespace ptec::inline backends
