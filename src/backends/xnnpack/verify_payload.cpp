#include "backends/xnnpack/verify_payload.h"

#include <cmath>
#include <unordered_map>

#include "backends/partition.h"
#include "formats/xnn.h"

namespace ptec {
namespace {

using xnn::Datatype;
using xnn::Kind;
using BlobSizes = std::unordered_map<std::string, uint64_t>;  // By key.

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

void check_data(const xnn::Data& data, uint64_t needed, const BlobSizes& blobs) {
  const auto blob = blobs.find(data.key);
  require(blob != blobs.end(), "the key \"{}\" is not among the delegate's blobs", data.key);
  require(data.size == needed && blob->second == needed, "it needs {} bytes of \"{}\", but asks for {} and finds {}",
          needed, data.key, data.size, blob->second);
}

void check_value(const xnn::Value& value, const BlobSizes& blobs) {
  require(value.dims.size() <= 6, "its rank is {}, and the limit is 6", value.dims.size());
  require(std::isnormal(value.scale) && value.scale > 0, "its scale is {}", value.scale);
  const int lowest = value.datatype == Datatype::qint8 ? -128 : 0;
  require(value.zero_point >= lowest && value.zero_point <= lowest + 255, "its zero point is {}", value.zero_point);
  if (value.constant) check_data(*value.constant, stored_bytes(value), blobs);
  if (!value.scales) return;
  require(value.channel_dim >= 0 && value.channel_dim < std::ssize(value.dims), "its channel axis is out of range");
  if (value.datatype != Datatype::qbint4) return check_data(*value.scales, 4 * value.dims[value.channel_dim], blobs);
  require(value.dims.size() == 2 && value.group_size > 0 && value.dims[1] % value.group_size == 0,
          "it is not a matrix whose rows divide into groups of {}", value.group_size);
  check_data(*value.scales, 2 * (product(value.dims) / value.group_size), blobs);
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

// Whether the runtime packs this input of the node when it is a constant, and then frees it.
bool is_packed(const xnn::Node& node, size_t position) {
  return position > 0 && (node.kind == Kind::fully_connected || node.kind == Kind::conv ||
                          node.kind == Kind::depthwise_conv || node.kind == Kind::conv_transpose);
}

void check_flow(const xnn::Graph& graph) {
  struct State {
    bool defined = false, packed = false, read = false;
  };
  std::vector<State> states;
  for (const xnn::Value& value : graph.values) states.push_back({.defined = value.constant.has_value()});
  for (const int input : graph.inputs) states[input].defined = true;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const xnn::Node& node = graph.nodes[n];
    for (size_t position = 0; position < node.inputs.size(); ++position) {
      const int input = node.inputs[position];
      State& state = states[input];
      require(state.defined, "node {} reads value {} before it is written", n, input);
      if (!graph.values[input].constant) continue;
      (is_packed(node, position) ? state.packed : state.read) = true;
      require(!(state.packed && state.read), "value {} is a filter or bias, but has another use too", input);
    }
    require(!states[node.output].defined, "node {} writes value {}, which has its contents already", n, node.output);
    states[node.output].defined = true;
  }
  for (const int output : graph.outputs) require(states[output].defined, "no node writes value {}, an output", output);
}

}  // namespace

// What would be a refusal in a user's file is a bug in a payload of ours.
void check_xnnpack_call(const pte::Program& program, const pte::Method& method, const pte::DelegateCall& call) try {
  const pte::Delegate& delegate = method.delegates.at(call.delegate);
  const xnn::Graph graph = xnn::read(delegate.payload);
  BlobSizes blobs;
  for (const int blob : delegate.blobs) blobs[pte::blob_key(program, blob)] = program.blobs.at(blob).size;
  for (size_t i = 0; i < graph.values.size(); ++i) try {
      check_value(graph.values[i], blobs);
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

}  // namespace ptec
