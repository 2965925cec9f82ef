#include "quant/calibrate.h"

#include <algorithm>

#include "base/process.h"
#include "engine/executor.h"
#include "ir/interpret.h"
#include "ops/conv.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/rotary.h"
#include "ops/state.h"
#include "quant/head.h"

namespace ptec::inline quant {
namespace {

// Smaller tables hold positions and the like, and would save nothing.
constexpr int64_t smallest_table = 4096;

// Whether it becomes the cosines or sines of RoPE. Those are no weights, and every layer would suffer.
bool is_rope_table(Value x) {
  for (Values pending{x}; !pending.empty();) {
    const Value moved = pending.back();
    pending.pop_back();
    for (const auto& [user, input] : moved.uses()) {
      if (user->as<Rotary>() && input != 0) return true;
      if (user->op().has(moves_data) && user->inputs().size() == 1) pending.push_back(user->output());
    }
  }
  return false;
}

}  // namespace

Samples subset(const Samples& samples, const Ints& indices) {
  Samples part = samples;
  part.count = indices.size();
  part.load = [indices, load = samples.load](size_t k) { return load(indices[k]); };
  part.name = [indices, name = samples.name](size_t k) { return name(indices[k]); };
  part.starts_afresh = [indices, starts_afresh = samples.starts_afresh](size_t k) { return starts_afresh(indices[k]); };
  return part;
}

bool has_state(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) { return node->as<ReadState>(); });
}

Value weight_of(const Node& layer) { return layer.input(layer.as<Take>() ? 0 : 1); }

bool is_layer(const Node& node) {
  if (!node.as<Conv>() && !node.as<Linear>() && !node.as<Take>()) return false;
  const Value weight = weight_of(node);
  if (!weight.constant() || weight.dtype() != DType::f32 || weight.type().count() == 0) return false;
  if (!node.as<Take>()) return node.inputs().size() == 2 || node.input(2).constant();
  return node.as<Take>()->axis == 0 && weight.rank() == 2 && weight.type().count().value() >= smallest_table &&
         !is_rope_table(node.output());
}

std::vector<const Node*> weighing_layers(const Graph& graph) {
  std::vector<const Node*> layers;
  for (const Node* node : graph.nodes())
    if (is_layer(*node) && !node->as<Take>()) layers.push_back(node);
  return layers;
}

int64_t input_axis(const Node& layer) {
  return layer.as<Conv>() ? layer.as<Conv>()->window.channel_axis() : layer.input().rank() - 1;
}

void bind(Session& session, const Graph& graph, const Tensors& inputs) {
  session.sizes = bind_sizes(types_of(graph.inputs()), inputs, std::vector<std::string>(inputs.size()));
}

void ChannelRecorder::add(const std::vector<const Node*>& readers, const Tensor& input) {
  const Node* first_linear = nullptr;
  for (const Node* layer : readers) {
    channels_[layer].add(input, layer->as<Linear>() ? input.rank() - 1 : input_axis(*layer));
    if (hessian_block_ == 0 || !layer->as<Linear>()) continue;
    if (!first_linear) first_linear = layer;
    hessians_.try_emplace(first_linear, input.size(-1), hessian_block_);
    if (layer != first_linear) siblings_[layer] = first_linear;
  }
  if (first_linear) hessians_.at(first_linear).add({input.data<float>(), static_cast<size_t>(input.count())});
}

std::map<const Node*, Channels> ChannelRecorder::finish() {
  for (auto& [layer, sum] : hessians_) channels_[layer].hessian = sum.finish();
  for (const auto& [layer, first] : siblings_) channels_[layer].hessian = channels_[first].hessian;
  return std::move(channels_);
}

std::vector<const Node*> weighing_readers(Value x) {
  std::vector<const Node*> readers;
  for (const Use& use : x.uses())
    if (use.input == 0 && is_layer(*use.node) && !use.node->as<Take>()) readers.push_back(use.node);
  return readers;
}

Statistics calibrate(const Graph& graph, const Samples& samples, Wanted wanted,
                     const std::function<void(Value, std::span<const float>)>& watch) {
  Statistics all{samples.count};
  const std::vector<uint32_t> place = places(graph);
  ChannelRecorder recorder(wanted.hessians ? wanted.hessian_block : 0);
  const Head head = wanted.every_position ? find_head(graph) : Head();
  const auto observe = [&](Value x, const Tensor& data) {
    allow_interrupt();
    if (x.dtype() != DType::f32 || data.count() == 0) return;
    const std::span<const float> elements(data.data<float>(), data.count());
    if (wanted.histograms) all.histograms[place[x.id()]].add(elements);
    if (watch) watch(x, elements);
    std::vector<const Node*> readers = weighing_readers(x);
    std::erase(readers, head.layer);
    recorder.add(readers, data);
    if (x == head.source) recorder.add({head.layer}, head.input(data));
  };
  Executor executor(graph, 0, observe);
  Session session;
  for (size_t k = 0; k < samples.count; ++k) {
    const Tensors inputs = samples.load(k);
    if (samples.starts_afresh(k)) session = {};
    bind(session, graph, inputs);
    executor.run(inputs, session);
    samples.progress("calibrating", k + 1, samples.count);
  }
  for (auto& [layer, seen] : recorder.finish()) all.channels[place[layer->output().id()]] = std::move(seen);
  return all;
}

std::vector<Tensors> run_samples(const Graph& graph, const Samples& samples, size_t count,
                                 const std::function<void(Value, const Tensor&)>& observe) {
  Executor executor(graph, 0, observe);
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

}  // namespace ptec::inline quant
