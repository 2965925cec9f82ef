#include "backends/xnnpack/packing.h"

#include "base/text.h"

namespace ptec::xnnpack {
namespace {

using xnn::Datatype, xnn::Kind;

std::string key_of(const std::optional<xnn::Data>& data) { return data ? data->key : ""; }

std::string format_of(const xnn::Value& value) {
  return fmt::format("{} {} {};", static_cast<int>(value.datatype), value.scale, value.zero_point);
}

std::string bias_key(const xnn::Graph& graph, const xnn::Node& node) {
  return node.inputs.size() > 2 ? key_of(graph.values[node.inputs[2]].constant) : "";
}

// XNNPACK packs the bias of a dynamically quantized layer too, but does not show it to the cache.
bool cache_sees_bias(const xnn::Graph& graph, const xnn::Node& node) {
  return graph.values[node.inputs[0]].datatype != Datatype::qdint8;
}

}  // namespace

bool has_filter(Kind kind) {
  return kind == Kind::fully_connected || kind == Kind::conv || kind == Kind::depthwise_conv ||
         kind == Kind::conv_transpose;
}

bool is_packed(const xnn::Node& node, size_t position) {
  return position > 0 && (has_filter(node.kind) || node.kind == Kind::batch_matmul);
}

uint64_t packing_hash(const xnn::Graph& graph, const xnn::Node& node) {
  const xnn::Value &input = graph.values[node.inputs[0]], &filter = graph.values[node.inputs[1]];
  const xnn::Window& w = node.window;
  // The window chooses the kernel, and each kernel has its own layout.
  std::string text = fmt::format("{} {} {};", static_cast<int>(node.kind), node.flags, w.groups);
  for (const auto& [height, width] : {w.size, w.stride, w.dilation, w.before, w.after})
    text += fmt::format("{} {};", height, width);
  text += format_of(input) + format_of(filter) + format_of(graph.values[node.output]);
  text += fmt::format("{} {} {} {}", join(filter.dims), filter.group_size, key_of(filter.scales),
                      cache_sees_bias(graph, node) ? "" : bias_key(graph, node));
  return hash_bytes(bytes_of(text));
}

std::string cache_name(const xnn::Graph& graph, const xnn::Node& node) {
  return key_of(graph.values[node.inputs[1]].constant) + (cache_sees_bias(graph, node) ? bias_key(graph, node) : "");
}

}  // namespace ptec::xnnpack
