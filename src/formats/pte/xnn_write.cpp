#include <cmath>
#include <utility>

#include "formats/pte/xnn_wire.h"

namespace ptec::xnn {
namespace {

using flatbuffers::Offset;

constexpr uint64_t over_read = 16;  // How far XNNPACK may read past a tensor.

uint32_t u32(int64_t number) {
  ensure(std::in_range<uint32_t>(number), "every size in an XNNPACK graph fits 32 unsigned bits");
  return number;
}

std::vector<uint32_t> u32s(const Ints& numbers) {
  std::vector<uint32_t> narrow;
  for (const int64_t number : numbers) narrow.push_back(u32(number));
  return narrow;
}

const NodeType& type_of(const Node& node) {
  const size_t count = node.inputs.size();
  for (const NodeType& type : node_types)
    if (type.kind == node.kind && count >= type.least_inputs && count <= type.most_inputs) return type;
  throw Bug("an XNNPACK node of kind {} cannot have {} inputs", static_cast<int>(node.kind), count);
}

class GraphWriter {
 public:
  explicit GraphWriter(const Graph& graph) : graph_(graph) {}

  ByteSpan finish() {
    std::vector<uint32_t> positions(graph_.values.size(), no_id), inputs, outputs;
    uint32_t externals = 0;
    for (const int value : graph_.inputs) inputs.push_back(id(value));
    for (const int value : graph_.outputs) outputs.push_back(id(value));
    for (const auto* side : {&inputs, &outputs})
      for (const uint32_t value : *side)
        ensure(std::exchange(positions[value], externals++) == no_id, "an XNNPACK value is at most one argument");

    constants_.push_back(fx::CreateConstantDataOffset(out_));  // Index 0 means "none".
    std::vector<Offset<fx::XValue>> values;
    for (uint32_t i = 0; i < graph_.values.size(); ++i) values.push_back(write_value(i, positions[i]));
    std::vector<Offset<fx::XNode>> nodes;
    for (const Node& node : graph_.nodes) nodes.push_back(write_node(node));
    fx::FinishXNNGraphBuffer(
        out_, fx::CreateXNNGraphDirect(out_, "0", &nodes, &values, externals, &inputs, &outputs, &constants_));
    return std::as_bytes(std::span(out_.GetBufferPointer(), out_.GetSize()));
  }

  uint64_t data_size() const { return data_size_; }

 private:
  uint32_t id(int value) const {
    ensure(value >= 0 && value < std::ssize(graph_.values), "an XNNPACK graph refers only to values that it has");
    return value;
  }

  uint32_t add_constant(const Data& data) {
    if (data.key.empty()) {
      constants_.push_back(fx::CreateConstantDataOffset(out_, data.offset, data.size));
      data_size_ = std::max(data_size_, data.offset + data.size + over_read);
    } else {
      constants_.push_back(fx::CreateConstantDataOffsetDirect(out_, UINT64_MAX, data.size, data.key.c_str()));
    }
    return constants_.size() - 1;
  }

  Offset<void> write_quantization(const Value& value, fx::XNNQuantParams kind) {
    using enum fx::XNNQuantParams;
    if (kind == PerTensorQuant) return fx::CreatePerTensorQuant(out_, value.scale, value.zero_point).Union();
    if (kind == PerTokenDynamicQuant) return fx::CreatePerTokenDynamicQuant(out_, value.nonbatch_dims).Union();
    ensure(value.scales.has_value(), "an XNNPACK value that is quantized by channel or group has scales");
    const uint32_t scales = add_constant(*value.scales);
    const auto empty = out_.CreateVector(std::vector<float>());  // The runtime reads it even so.
    if (kind == PerChannelQuant)
      return fx::CreatePerChannelQuant(out_, empty, value.channel_dim, scales, u32(value.scales->size / 4)).Union();
    return fx::CreatePerChannelGroupQuant(out_, empty, value.channel_dim, value.group_size, scales,
                                          u32(value.scales->size / 2))
        .Union();
  }

  Offset<fx::XValue> write_value(uint32_t index, uint32_t position) {
    const Value& value = graph_.values[index];
    const std::vector<uint32_t> dims = u32s(value.dims);
    const uint32_t constant = value.constant ? add_constant(*value.constant) : 0;
    const uint32_t flags = position == no_id ? 0 : position < graph_.inputs.size() ? input_flag : output_flag;
    const auto tensor = fx::CreateXNNTensorValueDirect(out_, to_wire(value.datatype), dims.size(), &dims, constant,
                                                       position, flags, index);
    const fx::XNNQuantParams kind = quantization_of(value.datatype);
    if (kind == fx::XNNQuantParams::NONE)
      return fx::CreateXValue(out_, fx::XValueUnion::XNNTensorValue, tensor.Union());
    const auto quantized = fx::CreateXNNQuantizedTensorValue(out_, tensor, kind, write_quantization(value, kind));
    return fx::CreateXValue(out_, fx::XValueUnion::XNNQuantizedTensorValue, quantized.Union());
  }

  Offset<void> write_fields(const Node& node, Form form) {
    std::array<uint32_t, 5> in{no_id, no_id, no_id, no_id, no_id};
    for (size_t i = 0; i < node.inputs.size(); ++i) in[i] = id(node.inputs[i]);
    const uint32_t x = in[0], y = id(node.output), flags = node.flags;
    const std::vector<uint32_t> first = u32s(node.first), second = u32s(node.second);
    const Window& w = node.window;
    switch (form) {
      case Form::unary: return fx::CreateUnary(out_, x, y, flags).Union();
      case Form::binary: return fx::CreateBinary(out_, x, in[1], y, flags).Union();
      case Form::elu: return fx::CreateElu(out_, node.parameter, x, y, flags).Union();
      case Form::leaky_relu: return fx::CreateLeakyRelu(out_, node.parameter, x, y, flags).Union();
      case Form::fully_connected: return fx::CreateFullyConnected(out_, x, in[1], in[2], y, flags).Union();
      case Form::conv:
        return fx::CreateConv(out_, u32(w.before[0]), u32(w.after[1]), u32(w.after[0]), u32(w.before[1]),
                              u32(w.size[0]), u32(w.size[1]), u32(w.stride[0]), u32(w.stride[1]), u32(w.dilation[0]),
                              u32(w.dilation[1]), u32(w.group_inputs), u32(w.group_outputs), u32(w.groups),
                              u32(w.adjustment[0]), u32(w.adjustment[1]), x, in[1], in[2], y, flags)
            .Union();
      case Form::pool:
        return fx::CreatePool(out_, u32(w.before[0]), u32(w.after[1]), u32(w.after[0]), u32(w.before[1]),
                              u32(w.size[0]), u32(w.size[1]), u32(w.stride[0]), u32(w.stride[1]), u32(w.dilation[0]),
                              u32(w.dilation[1]), x, y, flags)
            .Union();
      case Form::resize:
        ensure(first.size() == 2, "an XNNPACK resize has a height and a width");
        return fx::CreateResize(out_, first[0], first[1], x, y, flags).Union();
      case Form::reshape: return fx::CreateReshapeDirect(out_, first.size(), &first, x, y, flags).Union();
      case Form::slice: return fx::CreateSliceDirect(out_, first.size(), &first, &second, x, y, flags).Union();
      case Form::transpose: return fx::CreateTransposeDirect(out_, first.size(), &first, x, y, flags).Union();
      case Form::pad: return fx::CreatePadDirect(out_, &first, &second, node.parameter, x, y, flags).Union();
      case Form::concatenate:
        ensure(first.size() == 1, "an XNNPACK concatenation has one axis");
        return fx::CreateConcatenate(out_, first[0], x, in[1], in[2], in[3], y, flags, in[4]).Union();
    }
    throw Bug("an XNNPACK node has an unknown form");
  }

  Offset<fx::XNode> write_node(const Node& node) {
    const NodeType& type = type_of(node);
    const Offset<void> fields = write_fields(node, type.form);
    Offset<fx::OutputMinMax> limits;
    if (node.min != -INFINITY || node.max != INFINITY) limits = fx::CreateOutputMinMax(out_, node.min, node.max);
    return fx::CreateXNode(out_, type.tag, fields, node.debug_handle, limits);
  }

  const Graph& graph_;
  flatbuffers::FlatBufferBuilder out_;
  std::vector<Offset<fx::ConstantDataOffset>> constants_;
  uint64_t data_size_ = 0;
};

}  // namespace

Bytes write(const Graph& graph) {
  GraphWriter writer(graph);
  const ByteSpan flatbuffer = writer.finish();
  constexpr uint16_t header_length = 30;
  constexpr uint32_t start = 32;
  const uint32_t size = align_up(start + flatbuffer.size(), 16);
  // The flatbuffer's offset and size, then where the data starts.
  const uint32_t fields[] = {start, u32(flatbuffer.size()), size};
  const uint64_t data_size = writer.data_size();
  const std::shared_ptr<std::byte> memory = allocate(size + data_size);
  std::byte* payload = memory.get();
  std::memset(payload, 0, size);
  std::memcpy(payload + 4, header_magic.data(), 4);
  std::memcpy(payload + 8, &header_length, 2);
  std::memcpy(payload + 10, fields, sizeof fields);
  std::memcpy(payload + 22, &data_size, sizeof data_size);
  std::memcpy(payload + start, flatbuffer.data(), flatbuffer.size());
  return {memory, {payload, size + data_size}};
}

uint64_t data_start(const Bytes& payload) { return payload.read<uint32_t>(18); }

}  // namespace ptec::xnn
