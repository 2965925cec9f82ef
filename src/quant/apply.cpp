#include "quant/apply.h"

#include <algorithm>
#include <numeric>

#include "ops/conv.h"
#include "ops/create.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "quant/calibrate.h"

namespace ptec {
namespace {

// The clamp that is the only user of `x`, and that backends fuse into its producer.
const Node* sole_clamp(Value x) {
  return x.uses().size() == 1 && x.uses()[0].node->as<Clamp>() ? x.uses()[0].node : nullptr;
}

// A shared weight is rounded once, so nothing that depends on one use may change it.
bool shares_weight(const Node& layer) { return weight_of(layer).uses().size() > 1; }

Value rounded(Value x, const Type& encoding) { return add_op(Dequantize{}, {add_op(Quantize{encoding}, {x})}); }

}  // namespace

// Which nodes run on calibrated int8 activations, and how each of those is encoded.
struct Applier::Activations {
  std::vector<bool> integer;    // By node.
  std::vector<bool> equalized;  // By value.
  std::vector<Type> encodings;  // By value. One that stays real has no encoding.
};

const Channels* Applier::channels(const Node& layer) const {
  const auto found = statistics_.channels.find(places_[layer.output().id()]);
  const bool fits = found != statistics_.channels.end() && !layer.as<Take>() && !shares_weight(layer) &&
                    layer.input().size(input_axis(layer)) == std::ssize(found->second.sums);
  return fits ? &found->second : nullptr;
}

const std::vector<float>& Applier::divisors(Value x) {
  const auto [at, fresh] = divisors_.try_emplace(x.id());
  if (!fresh) return at->second;
  std::vector<const Node*> readers;
  for (const Use& use : x.uses())
    if (use.input == 0 && is_layer(*use.node) && channels(*use.node) &&
        (use.node->as<Linear>() || x.uses().size() == 1))
      readers.push_back(use.node);
  if (!readers.empty()) at->second = channel_divisors(readers, *channels(*readers[0]));
  return at->second;
}

Type Applier::encoding(const Values& members, const std::vector<bool>& equalized) {
  Histogram all;
  for (const Value x : members) {
    if (equalized[x.id()]) {
      // Its histogram is of the channels before they were divided, but their extremes are known.
      const Channels& seen = *channels(*x.uses()[0].node);
      for (size_t c = 0; c < seen.low.size(); ++c)
        all.extremes = {std::min(all.extremes.low, seen.low[c] / divisors(x)[c]),
                        std::max(all.extremes.high, seen.high[c] / divisors(x)[c])};
    } else if (x.constant()) {
      all.add(x.constant()->load().values<float>());
    } else if (const auto found = statistics_.histograms.find(places_[x.id()]); found != statistics_.histograms.end()) {
      all.add(found->second);
    }
  }
  const auto [low, high] = all.counts.empty() ? all.extremes : all.choose(techniques_.ranges, 256);
  const float scale = std::max(high / 255 - low / 255, 0x1p-20F);
  return encoded(
      DType::i8,
      {-128, 127, {}, {scale}, {std::clamp(static_cast<int32_t>(std::lround(-low / scale)) - 128, -128, 127)}});
}

// An op between calibrated layers joins them if its operands are integers already and a layer wants its result.
// Elsewhere, rounding would cost accuracy and save nothing.
Applier::Activations Applier::plan_activations(const Assignment& assignment) {
  const std::vector<Node*> nodes = graph_.nodes();
  const auto calibrated = [&](const Node& node) {
    return assignment.contains(node.id()) && assignment.at(node.id()).activations == Precision::calibrated;
  };
  Activations plan{std::vector<bool>(graph_.node_limit()), std::vector<bool>(graph_.value_limit()),
                   Types(graph_.value_limit())};
  std::vector<bool>& integer = plan.integer;
  for (const Node* node : nodes) {
    const auto is_ready = [&](Value x) {
      return x.dtype() == DType::f32 && (x.constant() || integer[x.producer().id()]);
    };
    integer[node->id()] =
        calibrated(*node) || (!node->inputs().empty() && std::ranges::all_of(node->inputs(), is_ready) &&
                              rules_.role(*node) != EncodingRules::real_only);
  }
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    const Node& node = **at;
    if (!integer[node.id()] || calibrated(node) || (calibrated(node.input().producer()) && sole_clamp(node.input())))
      continue;
    integer[node.id()] =
        std::ranges::any_of(node.output().uses(), [&](const Use& use) { return integer[use.node->id()]; });
  }

  std::vector<int> leader(graph_.value_limit());
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](int id) {
    while (leader[id] != id) id = leader[id] = leader[leader[id]];
    return id;
  };
  const auto shares = [&](const Node& node) {
    return integer[node.id()] && !calibrated(node) && rules_.role(node) == EncodingRules::shares;
  };
  const auto fused_away = [&](Value x) {
    return integer[x.producer().id()] && !shares(x.producer()) && sole_clamp(x) && integer[sole_clamp(x)->id()];
  };
  Values members;
  for (const Node* node : nodes) {
    if (!integer[node->id()]) continue;
    for (const Value x : std::span(node->inputs()).first(calibrated(*node) ? 1 : node->inputs().size())) {
      if (!integer[x.producer().id()]) members.push_back(x);
      if (shares(*node)) leader[find(x.id())] = find(node->output().id());
    }
    if (!fused_away(node->output())) members.push_back(node->output());
    // A positive factor passes through a ReLU, but not through an upper limit.
    const Value x = node->input();
    const Clamp* relu = x.from<Clamp>();
    const Value before =
        relu && relu->min == 0 && relu->max == INFINITY && fused_away(x.producer().input()) ? x.producer().input() : x;
    if (techniques_.equalization && calibrated(*node) && node->as<Conv>() && x.uses().size() == 1 &&
        before.from<Conv>() && calibrated(before.producer()) && !shares_weight(before.producer()))
      plan.equalized[x.id()] = !divisors(x).empty();
  }
  std::map<int, Values> groups;
  for (const Value x : members)
    if (!shares(x.producer())) groups[find(x.id())].push_back(x);
  for (const auto& [id, group] : groups) plan.encodings[id] = encoding(group, plan.equalized);
  for (const Value x : members) plan.encodings[x.id()] = plan.encodings[find(x.id())];
  return plan;
}

// `divided_output`, if not null, is the value of the float graph whose divisors the result is to have.
Value Applier::add_layer(const Node& layer, const Precision& precision, Value x, bool divided_input,
                         Value divided_output) {
  Graph& graph = x.graph();
  if (precision.activations == Precision::dynamic) {
    divided_input = techniques_.smoothing && precision.weight_bits == 8 && layer.as<Linear>() && channels(layer) &&
                    !divisors(layer.input()).empty();
    if (divided_input)
      x = x * (1 / constant(graph, Tensor(DType::f32, {x.size(-1).value()}).assign(divisors(layer.input()))));
    x = add_op(RoundDynamic{layer.as<Conv>() ? x.rank() - 1 : 1}, {x});
  }
  const std::tuple key{weight_of(layer).id(), Precision{Precision::real, precision.weight_bits, precision.group},
                       divided_input, static_cast<bool>(divided_output)};
  if (!weights_.contains(key)) {
    LayerRequest request{precision, channels(layer)};
    if (divided_input) request.input_divisors = divisors(layer.input());
    if (divided_output) request.output_divisors = divisors(divided_output);
    try {
      weights_.emplace(key, prepare_layer(layer, request, techniques_, rules_.group_scales));
    } catch (const Error& error) {
      throw error.within(to_string(layer.origin()));
    }
  }
  auto [weight, bias] = weights_.at(key);
  if (shares_weight(layer))
    bias = layer.inputs().size() == 3 ? std::optional(*layer.input(2).constant()) : std::nullopt;
  if (layer.as<Take>()) return add_op(layer.op(), {graph.add(weight), x});
  return add_op(layer.op(), bias ? Values{x, graph.add(weight), graph.add(*bias)} : Values{x, graph.add(weight)});
}

Body Applier::apply(const Assignment& assignment) {
  const Activations plan = plan_activations(assignment);
  auto result = std::make_shared<Graph>();
  Values copies(graph_.value_limit()), as_integers(graph_.value_limit());
  for (const Value x : graph_.inputs()) copies[x.id()] = result->add_input(x.type());
  const auto copies_of = [&](Values values, bool integer) {
    for (Value& x : values) {
      Value& round = as_integers[x.id()];
      if (integer && !round && plan.encodings[x.id()].encoding) round = rounded(copies[x.id()], plan.encodings[x.id()]);
      x = integer && round ? round : copies[x.id()];
    }
    return values;
  };
  for (const Node* node : graph_.nodes()) {
    result->set_origin(*node);
    const Values inputs = copies_of(node->inputs(), plan.integer[node->id()]);
    Values outputs;
    if (const auto precision = assignment.find(node->id()); precision != assignment.end()) {
      const Node* clamp = sole_clamp(node->output());
      const Value y = clamp ? clamp->output() : node->output();
      outputs = {add_layer(*node, precision->second, inputs[node->as<Take>() ? 1 : 0],
                           plan.equalized[node->input().id()], plan.equalized[y.id()] ? y : Value())};
    } else {
      outputs = result->add_node(node->op(), inputs).outputs();
    }
    for (size_t k = 0; k < outputs.size(); ++k) {
      const int id = node->output(k).id();
      copies[id] = outputs[k];
      if (plan.integer[node->id()] && plan.encodings[id].encoding)
        copies[id] = as_integers[id] = rounded(outputs[k], plan.encodings[id]);
    }
  }
  result->set_outputs(copies_of(graph_.outputs(), false));
  for (Node* node : result->nodes()) result->erase_if_dead(*node);
  return result;
}

std::vector<std::pair<Origin, std::string>> Applier::float_ops(const Assignment& assignment) {
  const std::vector<bool> integer = plan_activations(assignment).integer;
  const bool calibrated = std::ranges::find(integer, true) != integer.end();
  std::vector<std::pair<Origin, std::string>> ops;
  for (const Node* node : graph_.nodes()) {
    const bool computes = !node->inputs().empty() && !node->outputs().empty() && is_float(node->output().dtype()) &&
                          !node->op().has(moves_data | opaque);
    if (!computes || integer[node->id()] || node->as<Conv>() || node->as<Linear>() || node->as<MatMul>()) continue;
    ops.emplace_back(node->origin(), !calibrated ? "it has no weights, and no activations are calibrated"
                                     : rules_.role(*node) == EncodingRules::real_only
                                         ? "the backend has no int8 form of it"
                                         : "it is not between calibrated layers");
  }
  return ops;
}

Body Applier::apply_alone(const Node& layer, const Precision& precision) {
  auto result = std::make_shared<Graph>();
  const Value source = layer.input(layer.as<Take>() ? 1 : 0);
  Value x = result->add_input(source.type());
  if (precision.activations == Precision::calibrated)
    x = rounded(x, encoding({source}, std::vector<bool>(graph_.value_limit())));
  result->set_outputs({add_layer(layer, precision, x, false, {})});
  return result;
}

}  // namespace ptec
