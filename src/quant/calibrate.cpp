#include "quant/calibrate.h"

#include <algorithm>

#include "base/process.h"
#include "engine/executor.h"
#include "ir/interpret.h"
#include "ops/conv.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// Smaller tables hold positions and the like, and would save nothing.
constexpr int64_t smallest_table = 4096;

// For each block of channels, the products of every two, summed over the rows.
Tensor block_products(const Tensor& x) {
  const int64_t channels = x.size(-1), rows = x.count() / channels, blocks = ceil_div(channels, Channels::block);
  Graph graph;
  const Value padded = pad(graph.add_input({DType::f32, {rows, channels}}), 1, 0, blocks * Channels::block - channels);
  const Value split = permute(unflatten(padded, 1, {blocks, Channels::block}), {1, 2, 0});
  graph.set_outputs({slice(flatten(add_op(MatMul{true}, {split, split}), 0, 1), 0, 0, channels)});
  Session session;
  return Executor(graph).run({x.reshaped({rows, channels})}, session)[0];
}

}  // namespace

Value weight_of(const Node& layer) { return layer.input(layer.as<Take>() ? 0 : 1); }

bool is_layer(const Node& node) {
  if (!node.as<Conv>() && !node.as<Linear>() && !node.as<Take>()) return false;
  const Value weight = weight_of(node);
  if (!weight.constant() || weight.dtype() != DType::f32 || weight.type().count() == 0) return false;
  if (!node.as<Take>()) return node.inputs().size() == 2 || node.input(2).constant();
  return node.as<Take>()->axis == 0 && weight.rank() == 2 && weight.type().count().value() >= smallest_table;
}

int64_t input_axis(const Node& layer) {
  return layer.as<Conv>() ? layer.as<Conv>()->window.channel_axis() : layer.input().rank() - 1;
}

void bind(Session& session, const Graph& graph, const Tensors& inputs) {
  session.sizes = bind_sizes(types_of(graph.inputs()), inputs, std::vector<std::string>(inputs.size()));
}

Statistics calibrate(const Graph& graph, const Samples& samples, Wanted wanted) {
  Statistics all{graph_hash(graph), samples.count};
  const std::vector<uint32_t> place = places(graph);
  const auto observe = [&](Value x, const Tensor& data) {
    allow_interrupt();
    if (x.dtype() != DType::f32 || data.count() == 0) return;
    if (wanted.histograms) all.histograms[place[x.id()]].add({data.data<float>(), static_cast<size_t>(data.count())});
    std::optional<Tensor> products;
    for (const Use& use : x.uses()) {
      if (use.input != 0 || !is_layer(*use.node)) continue;
      Channels& channels = all.channels[place[use.node->output().id()]];
      channels.add(data, input_axis(*use.node));
      if (!wanted.products || !use.node->as<Linear>()) continue;
      if (!products) products = block_products(data);
      channels.products.resize(products->count());
      std::transform(channels.products.begin(), channels.products.end(), products->data<float>(),
                     channels.products.begin(), std::plus<>());
    }
  };
  Executor executor(graph, 0, observe);
  Session session;
  for (size_t k = 0; k < samples.count; ++k) {
    const Tensors inputs = samples.load(k);
    if (samples.starts_afresh(k)) session = {};
    bind(session, graph, inputs);
    Tensors outputs = executor.run(inputs, session);
    if (k < samples.measured) all.outputs.push_back(std::move(outputs));
    samples.progress("calibrating", k + 1, samples.count);
  }
  return all;
}

std::vector<Tensors> run_samples(const Graph& graph, const Samples& samples, size_t count) {
  Executor executor(graph);
  Session session;
  std::vector<Tensors> outputs;
  for (size_t k = 0; k < count; ++k) {
    allow_interrupt();
    const Tensors inputs = samples.load(k);
    if (samples.starts_afresh(k)) session = {};
    bind(session, graph, inputs);
    outputs.push_back(executor.run(inputs, session));
  }
  return outputs;
}

}  // namespace ptec
