#include "quant/npu/model.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/define_op.h"
#include "ir/pass.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"
#include "quant/activations.h"
#include "quant/npu/epsilons.h"

namespace ptec::inline quant {
namespace {

// Without branches or calls, so that it is vectorized. Adding a number 2^13 times as large pushes the spare bits out.
float nearest_half(float x) {
  const float size = std::abs(x), power = std::bit_cast<float>(std::bit_cast<uint32_t>(size) & 0x7f800000);
  const float shift = std::min(std::max(power, smallest_half), 65536.0F) * 8192;
  const float rounded = size + shift - shift;
  return std::copysign(rounded > largest_half ? INFINITY : rounded, x);
}

// Uniform, with an RMS of 1.
double unit_noise(uint64_t key) { return (static_cast<double>(mix_hash(key, 1) >> 40) * 0x1p-23 - 1) * std::sqrt(3.0); }

// Adds uniform noise of the given RMS, and rounds to fp16 if `to_half`. Zeros stay, as they do in every function.
struct Inexact {
  static const OpInfo info;
  bool to_half = true;
  double relative = 0, absolute = 0, dither = 0;
  int64_t seed = 0;

  void fields(Fields& f) {
    f("to_half", to_half);
    f("relative", relative);
    f("absolute", absolute);
    f("dither", dither);
    f("seed", seed);
  }
  Type infer(const Types& in) const {
    expect_inputs(in, 1, 1);
    expect_float(in[0]);
    return in[0];
  }
  Tensor run(const Frame& f) const {
    const Tensor result = f.in[0].cast(DType::f32).clone();
    const std::span values(result.data<float>(), result.count());
    if (relative + absolute + dither > 0)
      for (float& x : values) {
        if (x == 0 || !std::isfinite(x)) continue;
        // A function's table is off by much the same for all nearby numbers, and a layer adds such errors up. A
        // quantized kernel's last step is off anew for each.
        const uint32_t bits = std::bit_cast<uint32_t>(x);
        const double own = unit_noise(mix_hash(seed, bits)), shared = unit_noise(mix_hash(seed, bits >> 21));
        x += static_cast<float>(own * (relative * std::abs(x) + dither) + shared * absolute);
      }
    if (to_half) std::ranges::transform(values, values.begin(), nearest_half);
    return result.cast(f.in[0].dtype());
  }
};
const OpInfo Inexact::info = define_op<Inexact>("inexact", elementwise);

// The quantize that takes the node's result, if the node reads quantized values alone, and so runs in integers.
const Quantize* requantized_by(const Node& node) {
  const auto is_ready = [](Value x) { return x.constant() || x.from<Dequantize>() || !is_float(x.dtype()); };
  if (node.outputs().size() != 1 || !std::ranges::all_of(node.inputs(), is_ready)) return nullptr;
  const Value y = sole_clamp(node.output()) ? sole_clamp(node.output())->output() : node.output();
  return y.uses().size() == 1 ? y.uses()[0].node->as<Quantize>() : nullptr;
}

class Modeller {
 public:
  Modeller(const Graph& graph, const NpuArithmetic& npu, Perturbation perturbation)
      : graph_(graph),
        npu_(npu),
        perturbation_(perturbation),
        copies_(graph.value_limit()),
        narrowed_(graph.value_limit()),
        fused_(graph.node_limit()) {}

  Body run() {
    for (const Value x : graph_.inputs()) copies_[x.id()] = model_->add_input(x.type());
    for (const Node* node : graph_.nodes()) {
      model_->set_origin(*node);
      const bool converts = node->as<Quantize>() || node->as<Dequantize>();
      if (node->inputs().empty() || converts || fused_[node->id()] || !npu_.takes(*node))
        add_exact(*node);
      else if (const Quantize* quantize = requantized_by(*node))
        add_in_integers(*node, *quantize);
      else
        add_in_halves(*node);
    }
    model_->set_outputs(copies_of(graph_.outputs()));
    for (Node* node : model_->nodes()) model_->erase_if_dead(*node);
    return model_;
  }

 private:
  Values copies_of(Values values) const {
    for (Value& x : values) x = copies_[x.id()];
    return values;
  }

  int64_t seed_for(const Node& node) const {
    return static_cast<int64_t>(mix_hash(perturbation_.seed, node.id()) >> 1);
  }

  Op with_modelled_bodies(const Node& node) const {
    const auto modelled = [&](const Body& body) { return as_on_npu(*body, npu_, perturbation_); };
    if (node.placement() >= Placement::on_cpu) return node.op();
    if (const auto* op = node.as<If>()) return If{modelled(op->then), modelled(op->otherwise), op->sizes};
    if (const auto* op = node.as<Loop>()) return Loop{modelled(op->condition), modelled(op->body)};
    return node.op();
  }

  void add_exact(const Node& node) {
    const Values& results = model_->add_node(with_modelled_bodies(node), copies_of(node.inputs())).outputs();
    for (size_t k = 0; k < results.size(); ++k) copies_[node.output(k).id()] = results[k];
  }

  void add_in_integers(const Node& node, const Quantize& quantize) {
    add_exact(node);
    if (const Node* clamp = sole_clamp(node.output())) fused_[clamp->id()] = true;
    if (node.op().has(moves_data)) return;
    const auto [relative, absolute] = npu_.error(node);
    const double dither = perturbation_.dither ? quantize.to.encoding->scales[0] / 2 : 0;
    Value& y = copies_[node.output().id()];
    const Inexact noise{
        .to_half = false, .relative = relative, .absolute = absolute, .dither = dither, .seed = seed_for(node)};
    if (relative + absolute + dither > 0) y = add_op(noise, {y});
    if (perturbation_.lean != 0) y = y + perturbation_.lean * quantize.to.encoding->scales[0];
  }

  void add_in_halves(const Node& node) {
    Values inputs = node.inputs();
    for (Value& x : inputs) {
      if (!narrowed_[x.id()]) narrowed_[x.id()] = narrow(copies_[x.id()], {});
      x = narrowed_[x.id()];
    }
    const Values results = model_->add_node(node.op(), inputs).outputs();
    auto [relative, absolute] = npu_.error(node);
    const bool is_exact = node.op().has(moves_data) || node.as<Clamp>() || node.as<Where>();
    if (perturbation_.dither) relative += 0x1p-12;
    const Inexact rounding{.to_half = true, .relative = relative, .absolute = absolute, .seed = seed_for(node)};
    for (size_t k = 0; k < results.size(); ++k)
      copies_[node.output(k).id()] = narrowed_[node.output(k).id()] =
          is_exact ? results[k] : narrow(results[k], rounding);
  }

  Value narrow(Value x, const Inexact& rounding) {
    if (x.dtype() == DType::i64 && !x.constant()) return cast(cast(x, DType::i32), DType::i64);
    if (!is_float(x.dtype()) || quantized_source(x)) return x;
    return x.constant() ? model_->add(Constant::derive(rounding, {*x.constant()})) : add_op(rounding, {x});
  }

  const Graph& graph_;
  const NpuArithmetic& npu_;
  Perturbation perturbation_;
  Body model_ = std::make_shared<Graph>();
  Values copies_, narrowed_;  // By value: its copy, and that as the NPU holds it.
  std::vector<bool> fused_;   // By node: a clamp that is part of an integer op.
};

}  // namespace

Body copy_of(const Graph& graph) {
  auto copy = std::make_shared<Graph>();
  for (const Value x : graph.inputs()) copy->add_input(x.type());
  copy->set_outputs(copy->splice(graph, copy->inputs()));
  return copy;
}

Body as_on_npu(const Graph& graph, const NpuArithmetic& npu, Perturbation perturbation) {
  const Body copy = copy_of(graph);
  rewrite(*copy, {[](Node& node) { return node.as<Quantized>() ? node.op().decompose(node.inputs()) : Values{}; }});
  keep_divisors_from_zero(*copy);
  return Modeller(*copy, npu, perturbation).run();
}

}  // namespace ptec::inline quant
