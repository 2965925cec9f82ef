#include "quant/calibrate.h"

#include <algorithm>

#include "base/process.h"
#include "engine/executor.h"
#include "ir/interpret.h"
#include "kernels/kernels.h"
#include "ops/conv.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/rotary.h"
#include "ops/shape.h"
#include "ops/state.h"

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

// The diagonal blocks of X^T X, as Channels::hessian has them.
Tensor block_hessian(const Tensor& x) {
  const int64_t channels = x.size(-1), rows = x.count() / channels, blocks = ceil_div(channels, Channels::block);
  Graph graph;
  const Value padded = pad(graph.add_input({DType::f32, {rows, channels}}), 1, 0, blocks * Channels::block - channels);
  const Value split = permute(unflatten(padded, 1, {blocks, Channels::block}), {1, 2, 0});
  graph.set_outputs({slice(flatten(add_op(MatMul{true}, {split, split}), 0, 1), 0, 0, channels)});
  Session session;
  return Executor(graph).run({x.reshaped({rows, channels})}, session)[0];
}

// A linear layer whose input is some of the rows of `source`, perhaps after a norm.
struct Head {
  const Node *layer = nullptr, *norm = nullptr;
  Value source;

  // Its input, had every row been kept.
  Tensor input(const Tensor& rows) const {
    if (!norm) return rows;
    const Norm& op = *norm->as<Norm>();
    Tensors affine;
    for (size_t k = 1; k < norm->inputs().size(); ++k) affine.push_back(norm->input(k).constant()->load());
    const auto operand = [&](size_t k) { return k < affine.size() ? affine[k].data<float>() : nullptr; };
    const Tensor result(DType::f32, rows.sizes());
    for (int64_t at = 0; at < rows.count(); at += rows.size(-1))
      kernels::chosen().norm(rows.data<float>() + at, rows.size(-1), op.centered, op.epsilon, operand(0), operand(1),
                             result.data<float>() + at);
    return result;
  }
};

Head last_position_head(const Graph& graph) {
  Head head;
  for (const Node* node : graph.nodes())
    if (node->as<Linear>() && is_layer(*node)) head.layer = node;
  for (Value x = head.layer ? head.layer->input() : Value(); x && !x.producer().inputs().empty();) {
    const Node& step = x.producer();
    const Value before = step.input();
    if (before.rank() == 0 || before.size(-1) != x.size(-1)) break;
    if (step.as<Slice>() || step.as<Take>()) return {head.layer, head.norm, before};
    const bool fixed_norm = step.as<Norm>() && std::all_of(step.inputs().begin() + 1, step.inputs().end(),
                                                           [](Value operand) { return operand.constant(); });
    if (fixed_norm && !head.norm)
      head.norm = &step;
    else if (!step.as<Reshape>())
      break;
    x = before;
  }
  return {};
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

Statistics calibrate(const Graph& graph, const Samples& samples, Wanted wanted,
                     const std::function<void(Value, std::span<const float>)>& watch) {
  Statistics all{samples.count};
  const std::vector<uint32_t> place = places(graph);
  const auto record = [&](const Node& layer, const Tensor& data, std::optional<Tensor>& hessian) {
    Channels& channels = all.channels[place[layer.output().id()]];
    channels.add(data, layer.as<Linear>() ? data.rank() - 1 : input_axis(layer));
    if (!wanted.hessians || !layer.as<Linear>()) return;
    if (!hessian) hessian = block_hessian(data);
    channels.hessian.resize(hessian->count());
    std::transform(channels.hessian.begin(), channels.hessian.end(), hessian->data<float>(), channels.hessian.begin(),
                   std::plus<>());
  };
  const Head head = wanted.every_position ? last_position_head(graph) : Head();
  const auto observe = [&](Value x, const Tensor& data) {
    allow_interrupt();
    if (x.dtype() != DType::f32 || data.count() == 0) return;
    const std::span<const float> elements(data.data<float>(), data.count());
    if (wanted.histograms) all.histograms[place[x.id()]].add(elements);
    if (watch) watch(x, elements);
    std::optional<Tensor> hessian, head_hessian;
    for (const Use& use : x.uses())
      if (use.input == 0 && is_layer(*use.node) && use.node != head.layer) record(*use.node, data, hessian);
    if (x == head.source) record(*head.layer, head.input(data), head_hessian);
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
