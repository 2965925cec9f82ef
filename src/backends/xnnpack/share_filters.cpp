#include "backends/xnnpack/share_filters.h"

#include <set>
#include <utility>

namespace ptec::xnnpack {
namespace {

bool is_dynamic_layer(const Subgraph& subgraph, const xnn::Node& node) {
  return subgraph.tensors[node.inputs[0]].format.datatype == xnn::Datatype::qdint8;
}

// 0 if the node has no such input.
uint64_t hash_of_input(const Subgraph& subgraph, const xnn::Node& node, size_t position) {
  return position < node.inputs.size() ? subgraph.tensors[node.inputs[position]].data->hash() : 0;
}

void add_with_separate_bias(Subgraph& subgraph, const xnn::Node& layer) {
  const int bias = layer.inputs[2];
  subgraph.tensors[bias].packed = false;
  xnn::Node product = layer;
  product.inputs.pop_back();
  product.min = -INFINITY;
  product.max = INFINITY;
  product.output = subgraph.temporary(Type(subgraph.tensors[layer.output].type));
  subgraph.add(product);
  subgraph.add({.kind = xnn::Kind::add,
                .inputs = {product.output, bias},
                .output = layer.output,
                .min = layer.min,
                .max = layer.max,
                .debug_handle = layer.debug_handle});
}

}  // namespace

void share_filters(Subgraph& subgraph) {
  std::map<uint64_t, std::set<uint64_t>> biases;  // Of each filter.
  for (const xnn::Node& node : subgraph.nodes)
    if (is_dynamic_layer(subgraph, node))
      biases[hash_of_input(subgraph, node, 1)].insert(hash_of_input(subgraph, node, 2));
  for (const xnn::Node& node : std::exchange(subgraph.nodes, {})) {
    if (is_dynamic_layer(subgraph, node) && node.inputs.size() > 2 &&
        biases[hash_of_input(subgraph, node, 1)].size() > 1)
      add_with_separate_bias(subgraph, node);
    else
      subgraph.add(node);
  }
}

}  // namespace ptec::xnnpack
