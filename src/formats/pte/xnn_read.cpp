#include <algorithm>
#include <unordered_map>

#include "formats/pte/flat.h"
#include "formats/pte/xnn_wire.h"

namespace ptec::xnn {
namespace {

int to_int(uint32_t number) {
  require(number <= INT32_MAX, "{} is too large for a window", number);
  return number;
}

template <class Table>
Window padded_window(const Table& table) {
  return {.dilation = {to_int(table.dilation_height()), to_int(table.dilation_width())},
          .before = {to_int(table.padding_top()), to_int(table.padding_left())},
          .after = {to_int(table.padding_bottom()), to_int(table.padding_right())}};
}

class GraphReader {
 public:
  GraphReader(const fx::XNNGraph& source, uint64_t size, Bytes data)
      : source_(source), data_(std::move(data)), copier_(size) {}

  Graph finish() {
    require(source_.num_externs() <= present(source_.xvalues()).size() + most_unused,
            "it has more arguments than values");
    arguments_.resize(source_.num_externs());
    for (const fx::XValue* value : *source_.xvalues()) read_value(*value);
    for (const auto& [value, flags] : arguments_) {
      require(flags == output_flag || (flags <= input_flag && graph_.outputs.empty()),
              "its arguments are not inputs followed by outputs");
      (flags == output_flag ? graph_.outputs : graph_.inputs).push_back(value);
    }
    for (const fx::XNode* node : present(source_.xnodes())) graph_.nodes.push_back(read_node(*node));
    return std::move(graph_);
  }

 private:
  Ints ints(const flatbuffers::Vector<uint32_t>* numbers) const {
    limits::rank.check(present(numbers).size());
    return copier_.items<int64_t>(numbers);
  }
  Ints ints(const flatbuffers::Vector<uint32_t>* numbers, uint32_t count) const {
    require(present(numbers).size() == count, "a list of sizes does not have the {} that it claims", count);
    return ints(numbers);
  }

  Data constant(uint32_t index) const {
    require(index > 0 && index < present(source_.constant_data()).size(), "it has no constant {}", index);
    const fx::ConstantDataOffset& entry = *source_.constant_data()->Get(index);
    if (entry.named_key() && entry.named_key()->size() > 0) return {copier_.text(entry.named_key()), entry.size()};
    return {"", entry.size(), data_.slice(entry.offset(), entry.size())};
  }

  // Older writers list the scales in the table.
  template <class Table>
  Data scales(const Table& table) const {
    if (table.scale_buffer_idx() != 0) return constant(table.scale_buffer_idx());
    const std::vector<float> floats = copier_.items<float>(&present(table.scale()));
    const ByteSpan listed = std::as_bytes(std::span(floats));
    return {"", listed.size(), Bytes::copy_of(listed)};
  }

  void read_quantization(const fx::XNNQuantizedTensorValue& source, Value& value) const {
    if (const auto* whole = source.quant_params_as_PerTensorQuant()) {
      value.scale = whole->scale();
      value.zero_point = whole->zero_point();
    } else if (const auto* channels = source.quant_params_as_PerChannelQuant()) {
      value.scales = scales(*channels);
      value.channel_dim = channels->channel_dim();
    } else if (const auto* groups = source.quant_params_as_PerChannelGroupQuant()) {
      value.scales = scales(*groups);
      value.channel_dim = groups->channel_dim();
      value.group_size = groups->group_size();
    } else {
      value.nonbatch_dims = present(source.quant_params_as_PerTokenDynamicQuant()).num_nonbatch_dims();
    }
  }

  void read_value(const fx::XValue& source) {
    const auto* quantized = source.xvalue_union_as_XNNQuantizedTensorValue();
    const auto& tensor = present(quantized ? quantized->tensor_value() : source.xvalue_union_as_XNNTensorValue());
    const int index = graph_.values.size(), datatype = static_cast<int>(tensor.datatype());
    require(datatype > 0 && *fx::EnumNameXNNDatatype(tensor.datatype()), "datatype {} is not supported", datatype);
    Value value{static_cast<Datatype>(datatype - 1), ints(tensor.dims(), tensor.num_dims())};
    check_sizes(value.dims);
    if (tensor.constant_buffer_idx() != 0) value.constant = constant(tensor.constant_buffer_idx());
    require(quantization_of(value.datatype) == (quantized ? quantized->quant_params_type() : fx::XNNQuantParams::NONE),
            "the quantization of value {} does not suit its datatype", index);
    if (quantized) read_quantization(*quantized, value);
    require(indices_.emplace(tensor.id_out(), index).second, "two values have the id {}", tensor.id_out());
    if (const uint32_t position = tensor.external_id(); position != no_id) {
      require(position < arguments_.size() && arguments_[position].flags == 0,
              "argument {} is out of range or bound twice", position);
      arguments_[position] = {index, tensor.flags()};
    }
    graph_.values.push_back(std::move(value));
  }

  int index_of(uint32_t id) const {
    const auto found = indices_.find(id);
    require(found != indices_.end(), "no value has the id {}", id);
    return found->second;
  }

  template <class Table>
  Node connect(const NodeType& type, const Table& table, std::vector<uint32_t> inputs) const {
    inputs.resize(type.most_inputs);
    if (inputs.size() > type.least_inputs && inputs.back() == no_id) inputs.pop_back();
    Node node{.kind = type.kind, .output = index_of(table.output_id()), .flags = table.flags()};
    for (const uint32_t id : inputs) node.inputs.push_back(index_of(id));
    return node;
  }

  // The node of a table that has one input, with what else it holds.
  template <class Table>
  Node single(const NodeType& type, const Table& table, float parameter = 0, Ints first = {}, Ints second = {}) const {
    Node node = connect(type, table, {table.input_id()});
    node.parameter = parameter;
    node.first = std::move(first);
    node.second = std::move(second);
    return node;
  }

  Node read_fields(const NodeType& type, const void* fields) const {
    switch (type.form) {
      case Form::unary: return single(type, *static_cast<const fx::Unary*>(fields));
      case Form::binary: {
        const auto& t = *static_cast<const fx::Binary*>(fields);
        return connect(type, t, {t.input1_id(), t.input2_id()});
      }
      case Form::elu: {
        const auto& t = *static_cast<const fx::Elu*>(fields);
        return single(type, t, t.alpha());
      }
      case Form::leaky_relu: {
        const auto& t = *static_cast<const fx::LeakyRelu*>(fields);
        return single(type, t, t.negative_slope());
      }
      case Form::fully_connected: {
        const auto& t = *static_cast<const fx::FullyConnected*>(fields);
        return connect(type, t, {t.input1_id(), t.filter_id(), t.bias_id()});
      }
      case Form::conv: {
        const auto& t = *static_cast<const fx::Conv*>(fields);
        Node node = connect(type, t, {t.input1_id(), t.filter_id(), t.bias_id()});
        Window& window = node.window = padded_window(t);
        window.size = {to_int(t.kernel_height()), to_int(t.kernel_width())};
        window.stride = {to_int(t.subsampling_height()), to_int(t.subsampling_width())};
        window.adjustment = {to_int(t.adjustment_height()), to_int(t.adjustment_width())};
        window.groups = to_int(t.groups());
        window.group_inputs = to_int(t.group_input_channels());
        window.group_outputs = to_int(t.group_output_channels());
        return node;
      }
      case Form::pool: {
        const auto& t = *static_cast<const fx::Pool*>(fields);
        Node node = single(type, t);
        node.window = padded_window(t);
        node.window.size = {to_int(t.pooling_height()), to_int(t.pooling_width())};
        node.window.stride = {to_int(t.stride_height()), to_int(t.stride_width())};
        return node;
      }
      case Form::resize: {
        const auto& t = *static_cast<const fx::Resize*>(fields);
        return single(type, t, 0, {t.new_height(), t.new_width()});
      }
      case Form::reshape: {
        const auto& t = *static_cast<const fx::Reshape*>(fields);
        return single(type, t, 0, ints(t.new_shape(), t.num_dims()));
      }
      case Form::slice: {
        const auto& t = *static_cast<const fx::Slice*>(fields);
        return single(type, t, 0, ints(t.offsets(), t.num_dims()), ints(t.sizes(), t.num_dims()));
      }
      case Form::transpose: {
        const auto& t = *static_cast<const fx::Transpose*>(fields);
        return single(type, t, 0, ints(t.perm(), t.num_dims()));
      }
      case Form::pad: {
        const auto& t = *static_cast<const fx::Pad*>(fields);
        return single(type, t, t.padding_value(), ints(t.pre_paddings()), ints(t.post_paddings()));
      }
      case Form::concatenate: {
        const auto& t = *static_cast<const fx::Concatenate*>(fields);
        Node node = connect(type, t, {t.input1_id(), t.input2_id(), t.input3_id(), t.input4_id(), t.input5_id()});
        node.first.push_back(t.axis());
        return node;
      }
    }
    throw Bug("an XNNPACK node has an unknown form");
  }

  Node read_node(const fx::XNode& source) const {
    const Tag tag = source.xnode_union_type();
    const NodeType* type = std::ranges::find(node_types, tag, &NodeType::tag);
    require(type != std::end(node_types), "node type {} is not supported", static_cast<int>(tag));
    require(source.xnode_union() != nullptr, "a node has no fields");
    Node node = read_fields(*type, source.xnode_union());
    node.debug_handle = source.debug_handle();
    if (const fx::OutputMinMax* limits = source.output_min_max()) {
      node.min = limits->output_min();
      node.max = limits->output_max();
    }
    return node;
  }

  struct Argument {
    int value = -1;
    uint32_t flags = 0;
  };
  static constexpr uint32_t most_unused = 4096;
  const fx::XNNGraph& source_;
  Bytes data_;
  mutable FlatCopier copier_;
  Graph graph_;
  std::vector<Argument> arguments_;
  std::unordered_map<uint32_t, int> indices_;  // Of values, by id.
};

}  // namespace

Graph read(const Bytes& payload) try {
  require(payload.slice(4, 4).text() == header_magic, "its header is missing");
  // The copy is aligned, which the payload need not be.
  const Bytes copy = Bytes::copy_of(payload.slice(payload.read<uint32_t>(10), payload.read<uint32_t>(14)).span());
  require(is_sound(copy, fx::VerifyXNNGraphBuffer), "its graph is damaged");
  return GraphReader(*fx::GetXNNGraph(copy.data()), copy.size(),
                     payload.slice(payload.read<uint32_t>(18), payload.read<uint64_t>(22)))
      .finish();
} catch (const Error& error) {
  throw error.within("cannot read an XNNPACK payload");
}

}  // namespace ptec::xnn
