#include "backends/xnnpack/payload.h"

#include <algorithm>

#include "backends/xnnpack/packing.h"
#include "backends/xnnpack/share_filters.h"
#include "backends/xnnpack/widen_halves.h"

namespace ptec::xnnpack {
namespace {

// The same bytes, but stored apart from every constant that has not this salt.
Constant salted(const Constant& constant, uint64_t salt) {
  return {constant.type(), mix_hash(constant.hash(), salt), [constant] { return constant.load(); }};
}

bool has_half_filter(const Subgraph& subgraph) {
  return std::ranges::any_of(subgraph.nodes, [&](const xnn::Node& node) {
    return has_filter(node.kind) && subgraph.tensors[node.inputs[1]].format.datatype == xnn::Datatype::f16;
  });
}

class PayloadWriter {
 public:
  PayloadWriter(const Subgraph& subgraph, ProgramBuilder& builder)
      : subgraph_(subgraph), builder_(builder), embeds_(has_half_filter(subgraph)), ids_(subgraph.tensors.size(), -1) {}

  EmittedPartition run() {
    for (const int input : subgraph_.inputs) graph_.inputs.push_back(id(input));
    for (const xnn::Node& planned : subgraph_.nodes) {
      xnn::Node node = planned;
      for (int& input : node.inputs) input = id(input);
      node.output = id(node.output);
      if (!embeds_ && planned.inputs.size() > 1 && subgraph_.tensors[planned.inputs[1]].packed)
        name_weights(planned, node);
      graph_.nodes.push_back(std::move(node));
    }
    for (const int output : subgraph_.outputs) graph_.outputs.push_back(id(output));
    pte::Delegate delegate{"XnnpackBackend", xnn::write(graph_)};
    for (const auto& [blob, offset] : offsets_) delegate.embedded[xnn::data_start(delegate.payload) + offset] = blob;
    return {std::move(delegate), std::move(passed_constants_)};
  }

 private:
  int id(int place) {
    if (ids_[place] >= 0) return ids_[place];
    const Plan::Tensor& tensor = subgraph_.tensors[place];
    const int id = ids_[place] = static_cast<int>(graph_.values.size());
    xnn::Value& value = graph_.values.emplace_back(tensor.format);
    // These are only a first guess: each call works the sizes out again.
    for (const Size& size : tensor.type.shape) value.dims.push_back(std::max<int64_t>(size.sample(), 1));
    if (tensor.scales) value.scales = embeds_ ? embedded(*tensor.scales) : named(builder_.blob(*tensor.scales));
    if (tensor.packed && embeds_) value.constant = embedded(*tensor.data);
    // The runtime frees a payload's constants once it has loaded, so those that XNNPACK does not copy are arguments.
    if (tensor.data && !tensor.packed) {
      graph_.inputs.push_back(id);
      passed_constants_.push_back(*tensor.data);
    }
    return id;
  }

  xnn::Data embedded(const Constant& constant) {
    const uint64_t size = constant.type().largest_bytes();
    const auto [entry, added] = offsets_.try_emplace(builder_.blob(constant), embedded_bytes_);
    if (added) embedded_bytes_ += align_up(size, 16);
    return {.size = size, .offset = entry->second};
  }

  xnn::Data named(int blob, const std::string& suffix = "") {
    const std::string key = pte::blob_key(builder_.program, blob) + suffix;
    builder_.program.named[key] = blob;
    return {key, builder_.program.blobs[blob].size};
  }

  // The weight cache knows packed weights by their keys alone, so a filter's key says how it is packed. It finds a key
  // by its data's address, though, and in a program that is loaded from memory the keys of one blob have one address.
  // So within a payload, each packing of a filter needs some data of its own.
  void name_weights(const xnn::Node& planned, const xnn::Node& node) {
    const Constant& filter = *subgraph_.tensors[planned.inputs[1]].data;
    const Constant* bias = planned.inputs.size() > 2 ? &*subgraph_.tensors[planned.inputs[2]].data : nullptr;
    // A static int8 layer is packed anew for every use, so there the bias is that data, and the filter is stored once.
    const bool is_static = graph_.values[node.inputs[0]].datatype == xnn::Datatype::qint8 && bias;
    if (bias && !is_static) graph_.values[node.inputs[2]].constant = named(builder_.blob(*bias));
    const uint64_t packing = packing_hash(graph_, node), claim = is_static ? 0 : packing;
    if (is_static) graph_.values[node.inputs[2]].constant = named(builder_.blob(salted(*bias, packing)));
    int blob = builder_.blob(filter);
    if (claims_.try_emplace(blob, claim).first->second != claim) blob = builder_.blob(salted(filter, claim));
    graph_.values[node.inputs[1]].constant = named(blob, fmt::format(":{:x}", packing));
  }

  const Subgraph& subgraph_;
  ProgramBuilder& builder_;
  // On a core with no f16 arithmetic, the weight cache crashes on an f16 filter. A payload that names no data, but
  // holds it all, is loaded without the cache.
  bool embeds_;
  xnn::Graph graph_;
  std::vector<int> ids_;  // XNNPACK's value for each tensor.
  std::vector<Constant> passed_constants_;
  std::map<int, uint64_t> claims_;   // The packing for which each blob serves as a filter in this payload.
  std::map<int, uint64_t> offsets_;  // Of each embedded blob.
  uint64_t embedded_bytes_ = 0;
};

}  // namespace

EmittedPartition emit_delegate(const Graph& body, ProgramBuilder& builder) {
  Subgraph subgraph = assemble(body, builder);
  share_filters(subgraph);
  widen_halves(subgraph, builder.f32_filters ? Filters::widened : Filters::kept);
  builder.oldest_runtime = std::max(builder.oldest_runtime, subgraph.oldest_runtime());
  return PayloadWriter(subgraph, builder).run();
}

}  // namespace ptec::xnnpack
