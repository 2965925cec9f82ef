#include "quant/apply.h"

#include <algorithm>

#include "ops/conv.h"
#include "ops/create.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "quant/calibrate.h"
#include "quant/hadamard.h"

namespace ptec::inline quant {
namespace {

// A QDQ pair: quantize, then dequantize.
Value add_qdq(Value x, const Type& encoding) { return add_op(Dequantize{}, {add_op(Quantize{encoding}, {x})}); }

}  // namespace

Applier::Applier(const Graph& graph, const Statistics& statistics, const EncodingRules& rules, RangeMethod ranges,
                 const std::vector<const TechniqueInfo*>& chosen, bool is_language_model)
    : graph_(graph),
      statistics_(statistics),
      rules_(rules),
      ranges_(ranges),
      places_(places(graph)),
      layer_inputs_(graph, statistics, is_language_model) {
  for (const TechniqueInfo* technique : chosen) techniques_.push_back(technique->make(layer_inputs_));
}

Histogram Applier::calibrated_histogram(Value x) {
  if (!x.constant()) return statistics_.histogram(places_[x.id()], x);
  if (const auto found = large_constants_.find(x.id()); found != large_constants_.end()) return found->second;
  const Tensor data = x.constant()->load();
  Histogram histogram;
  histogram.add({data.data<float>(), static_cast<size_t>(data.count())});
  data.bytes().release();
  if (data.count() > std::ssize(histogram.counts)) large_constants_[x.id()] = histogram;
  return histogram;
}

Activations Applier::plan_activations(const Assignment& assignment) {
  const auto histogram_of = [this, &assignment](Value x) {
    for (const auto& technique : techniques_)
      if (std::optional<Histogram> rescaled = technique->rescaled_histogram(x, assignment)) return std::move(*rescaled);
    return calibrated_histogram(x);
  };
  return {graph_, assignment, rules_, ranges_, histogram_of};
}

ChannelScaling Applier::scaling_for(const LayerToQuantize& layer) {
  ChannelScaling scaling;
  for (const auto& technique : techniques_) technique->rescale(layer, scaling);
  if (layer.precision.weight_bits != 4 || (!scaling.divides_at_run_time && scaling.mixed_channels == 0)) return scaling;
  // Scaling would move them off their levels.
  const auto [entry, is_new] = on_levels_.try_emplace({weight_of(layer.node).id(), layer.precision.group});
  if (is_new) entry->second = lies_on_levels(layer.node, layer.precision, rules_.group_scales);
  return entry->second ? ChannelScaling() : scaling;
}

// `x` is the layer's input in the quantized graph.
const LayerWeights& Applier::weights_for(const LayerToQuantize& layer, const ChannelScaling& scaling, Value x) {
  Precision of_weights = layer.precision;
  of_weights.activations = Precision::real;
  const std::tuple key{weight_of(layer.node).id(), of_weights, !scaling.input_divisors.empty(),
                       !scaling.output_divisors.empty(), scaling.mixed_channels};
  if (const auto known = weights_.find(key); known != weights_.end()) return known->second;

  WeightPlan plan{.precision = layer.precision, .group_scales = rules_.group_scales, .scaling = scaling};
  if (layer.precision.activation_bits == 16 && x.from<Dequantize>())
    plan.input_scale = x.producer().input().type().encoding->scales[0];
  try {
    for (const auto& technique : techniques_) technique->plan_weights(layer, plan);
    return weights_.emplace(key, quantize_weights(layer.node, plan)).first->second;
  } catch (const Error& error) {
    throw error.within(to_string(layer.node.origin()));
  }
}

Value Applier::add_layer(const LayerToQuantize& layer, Value x) {
  const Node& node = layer.node;
  Graph& graph = x.graph();
  const ChannelScaling scaling = scaling_for(layer);
  if (scaling.divides_at_run_time) {
    const std::vector<float> divisors(scaling.input_divisors.begin(), scaling.input_divisors.end());
    x = x * (1 / constant(graph, Tensor(DType::f32, {x.size(-1).value()}).assign(divisors)));
  }
  const auto mixed = [size = scaling.mixed_channels](Value rows) { return size == 0 ? rows : hadamard(rows, size); };
  if (!node.as<Take>()) x = mixed(x);
  if (layer.precision.activations == Precision::dynamic)
    x = add_op(RoundDynamic{node.as<Conv>() ? x.rank() - 1 : 1}, {x});
  auto [weight, bias] = weights_for(layer, scaling, x);
  if (shares_weight(node)) bias = node.inputs().size() == 3 ? std::optional(*node.input(2).constant()) : std::nullopt;
  if (node.as<Take>()) return mixed(add_op(node.op(), {graph.add(weight), x}));
  return add_op(node.op(), bias ? Values{x, graph.add(weight), graph.add(*bias)} : Values{x, graph.add(weight)});
}

Body Applier::apply(const Assignment& assignment, Values outputs) {
  Activations activations = plan_activations(assignment);
  auto result = std::make_shared<Graph>();
  Values copies(graph_.value_limit());
  std::vector<Values> qdq_copies(graph_.value_limit());
  for (const Value x : graph_.inputs()) copies[x.id()] = result->add_input(x.type());
  const auto in_encoding = [&](Value x, const Type& encoding) {
    if (!encoding.encoding) return copies[x.id()];
    for (const Value made : qdq_copies[x.id()])
      if (made.producer().input().type() == encoding.with(x.shape())) return made;
    return qdq_copies[x.id()].emplace_back(add_qdq(copies[x.id()], encoding));
  };
  for (const Node* node : graph_.nodes()) {
    result->set_origin(*node);
    Values inputs = node->inputs(), results;
    for (size_t k = 0; k < inputs.size(); ++k) inputs[k] = in_encoding(inputs[k], activations.operand(*node, k));
    if (const auto precision = assignment.layers.find(node->id()); precision != assignment.layers.end()) {
      const LayerToQuantize layer{.node = *node, .precision = precision->second, .assignment = assignment};
      results = {add_layer(layer, inputs[node->as<Take>() ? 1 : 0])};
    } else {
      results = result->add_node(node->op(), inputs).outputs();
    }
    for (size_t k = 0; k < results.size(); ++k) {
      const Value y = node->output(k);
      copies[y.id()] = results[k];
      copies[y.id()] = in_encoding(y, activations.result(y));
    }
  }
  for (Value& y : outputs) y = copies[y.id()];
  result->set_outputs(outputs);
  for (Node* node : result->nodes()) result->erase_if_dead(*node);
  return result;
}

std::vector<std::pair<Origin, std::string>> Applier::float_ops(const Assignment& assignment) {
  const Activations activations = plan_activations(assignment);
  std::vector<std::pair<Origin, std::string>> ops;
  for (const Node* node : graph_.nodes()) {
    const bool computes = !node->inputs().empty() && !node->outputs().empty() && is_float(node->output().dtype()) &&
                          !node->op().has(moves_data | opaque);
    const bool listed_as_layer = node->as<Conv>() || node->as<Linear>() || (node->as<MatMul>() && !rules_.throughout);
    if (computes && !activations.integer(*node) && !listed_as_layer)
      ops.emplace_back(node->origin(), activations.reason(*node));
  }
  return ops;
}

Body Applier::apply_alone(const Node& layer, const Precision& precision) {
  return apply_alone(layer, precision, layer.input(layer.as<Take>() ? 1 : 0).type());
}

Body Applier::apply_alone(const Node& layer, const Precision& precision, const Type& input) {
  auto result = std::make_shared<Graph>();
  const Value source = layer.input(layer.as<Take>() ? 1 : 0);
  Value x = result->add_input(input);
  if (const int bits = precision.activation_bits; precision.activations == Precision::calibrated)
    x = add_qdq(x, activation_encoding(calibrated_histogram(source).choose(ranges_, 1 << bits), {bits}));
  result->set_outputs({add_layer({.node = layer, .precision = precision, .assignment = Assignment()}, x)});
  return result;
}

}  // namespace ptec::inline quant
