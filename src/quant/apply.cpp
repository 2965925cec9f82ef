#include "quant/apply.h"

#include <algorithm>

#include "ops/conv.h"
#include "ops/create.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "quant/calibrate.h"

namespace ptec {
namespace {

// A shared weight is rounded once, so nothing that depends on one use may change it.
bool shares_weight(const Node& layer) { return weight_of(layer).uses().size() > 1; }

Value rounded(Value x, const Type& encoding) { return add_op(Dequantize{}, {add_op(Quantize{encoding}, {x})}); }

}  // namespace

// The one linear layer that has this weight, if it is otherwise only looked up in.
const Node* Applier::sole_linear(Value weight) {
  const auto [known, fresh] = sole_linears_.try_emplace(weight.id());
  const Node*& found = known->second;
  if (!fresh) return found;
  for (const auto& [user, input] : weight.uses()) {
    if (user->as<Take>()) continue;
    if (found || !user->as<Linear>() || input != 1 || !is_layer(*user)) return found = nullptr;
    found = user;
  }
  return found;
}

// A head's errors matter far more than those of the table that it is tied to, so their weight is rounded for the head.
const Node* Applier::leader(const Node& layer, const Assignment& assignment) {
  const Node* head = sole_linear(weight_of(layer));
  if (!head || !assignment.layers.contains(head->id())) return &layer;
  const Precision &own = assignment.layers.at(layer.id()), &its = assignment.layers.at(head->id());
  return own.weight_bits == its.weight_bits && own.group == its.group ? head : &layer;
}

const Channels* Applier::recorded(const Node& layer) const {
  const auto found = statistics_.channels.find(places_[layer.output().id()]);
  const bool fits = found != statistics_.channels.end() && !layer.as<Take>() &&
                    layer.input().size(input_axis(layer)) == std::ssize(found->second.sums);
  return fits ? &found->second : nullptr;
}

const Channels* Applier::channels(const Node& layer) const { return shares_weight(layer) ? nullptr : recorded(layer); }

const ErrorFeedback* Applier::feedback(const Node& layer, const Precision& precision) {
  const Channels* input = recorded(layer);
  if (!techniques_.error_compensation || !input || input->products.empty()) return nullptr;
  // 8 bits have too little to gain for the risk of fitting a few rows.
  if (precision.weight_bits == 8 && input->count < 2 * Channels::block) return nullptr;
  return &feedbacks_.try_emplace(layer.input().id(), input->products).first->second;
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

Histogram Applier::seen(Value x) {
  if (!x.constant()) return statistics_.histogram(places_[x.id()], x);
  if (const auto found = large_constants_.find(x.id()); found != large_constants_.end()) return found->second;
  const Tensor data = x.constant()->load();
  Histogram histogram;
  histogram.add({data.data<float>(), static_cast<size_t>(data.count())});
  data.bytes().release();
  if (data.count() > std::ssize(histogram.counts)) large_constants_[x.id()] = histogram;
  return histogram;
}

// Whether the channels of `x` are evened out between the convolution that makes it and the one that reads it.
bool Applier::equalized(Value x, const Assignment& assignment) {
  const auto is_calibrated_conv = [&](const Node& node) {
    const auto found = assignment.layers.find(node.id());
    return node.as<Conv>() && found != assignment.layers.end() && found->second.activations == Precision::calibrated &&
           found->second.activation_bits == 8;
  };
  // A positive factor passes through a ReLU, but not through an upper limit.
  const Clamp* relu = x.from<Clamp>();
  const Value before =
      relu && relu->min == 0 && relu->max == INFINITY && sole_clamp(x.producer().input()) ? x.producer().input() : x;
  return techniques_.equalization && x.uses().size() == 1 && is_calibrated_conv(*x.uses()[0].node) &&
         is_calibrated_conv(before.producer()) && !shares_weight(before.producer()) && !divisors(x).empty();
}

Activations Applier::plan(const Assignment& assignment) {
  return {graph_, assignment, rules_, techniques_.ranges, [this, &assignment](Value x) {
            if (!equalized(x, assignment)) return seen(x);
            // Its histogram is of the channels before they were divided, but their extremes are known.
            const Channels& each = *channels(*x.uses()[0].node);
            Range all;
            for (size_t c = 0; c < each.low.size(); ++c)
              all = all | Range{each.low[c] / divisors(x)[c], each.high[c] / divisors(x)[c]};
            return Histogram{all};
          }};
}

// `divided_output`, if not null, is the value of the float graph whose divisors the result is to have.
Value Applier::add_layer(const Node& layer, const Node& rounded_for, const Precision& precision, Value x,
                         bool divided_input, Value divided_output) {
  Graph& graph = x.graph();
  if (precision.activations == Precision::dynamic) {
    divided_input = techniques_.smoothing && precision.weight_bits == 8 && layer.as<Linear>() && channels(layer) &&
                    !divisors(layer.input()).empty();
    if (divided_input)
      x = x * (1 / constant(graph, Tensor(DType::f32, {x.size(-1).value()}).assign(divisors(layer.input()))));
    x = add_op(RoundDynamic{layer.as<Conv>() ? x.rank() - 1 : 1}, {x});
  }
  const std::tuple key{weight_of(layer).id(),
                       Precision{Precision::real, precision.weight_bits, precision.group, precision.activation_bits},
                       divided_input, static_cast<bool>(divided_output)};
  if (!weights_.contains(key)) {
    LayerRequest request{precision, channels(layer)};
    if (precision.activation_bits == 16 && x.from<Dequantize>())
      request.input_step = x.producer().input().type().encoding->scales[0];
    if (precision.has_coarse_weights() && sole_linear(weight_of(layer)) == &rounded_for)
      request.feedback = feedback(rounded_for, precision);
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
  Activations activations = plan(assignment);
  auto result = std::make_shared<Graph>();
  Values copies(graph_.value_limit());
  std::vector<Values> roundings(graph_.value_limit());
  for (const Value x : graph_.inputs()) copies[x.id()] = result->add_input(x.type());
  const auto in_encoding = [&](Value x, const Type& encoding) {
    if (!encoding.encoding) return copies[x.id()];
    for (const Value made : roundings[x.id()])
      if (made.producer().input().type() == encoding.with(x.shape())) return made;
    return roundings[x.id()].emplace_back(rounded(copies[x.id()], encoding));
  };
  for (const Node* node : graph_.nodes()) {
    result->set_origin(*node);
    Values inputs = node->inputs(), outputs;
    for (size_t k = 0; k < inputs.size(); ++k) inputs[k] = in_encoding(inputs[k], activations.operand(*node, k));
    if (const auto precision = assignment.layers.find(node->id()); precision != assignment.layers.end()) {
      const Node* clamp = sole_clamp(node->output());
      const Value y = clamp ? clamp->output() : node->output();
      outputs = {add_layer(*node, *leader(*node, assignment), precision->second, inputs[node->as<Take>() ? 1 : 0],
                           equalized(node->input(), assignment), equalized(y, assignment) ? y : Value())};
    } else {
      outputs = result->add_node(node->op(), inputs).outputs();
    }
    for (size_t k = 0; k < outputs.size(); ++k) {
      const Value y = node->output(k);
      copies[y.id()] = outputs[k];
      copies[y.id()] = in_encoding(y, activations.result(y));
    }
  }
  Values outputs = graph_.outputs();
  for (Value& y : outputs) y = copies[y.id()];
  result->set_outputs(outputs);
  for (Node* node : result->nodes()) result->erase_if_dead(*node);
  return result;
}

std::vector<std::pair<Origin, std::string>> Applier::float_ops(const Assignment& assignment) {
  const Activations activations = plan(assignment);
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
  auto result = std::make_shared<Graph>();
  const Value source = layer.input(layer.as<Take>() ? 1 : 0);
  Value x = result->add_input(source.type());
  if (const int bits = precision.activation_bits; precision.activations == Precision::calibrated)
    x = rounded(x, activation_encoding(seen(source).choose(techniques_.ranges, 1 << bits), {bits}));
  result->set_outputs({add_layer(layer, layer, precision, x, false, {})});
  return result;
}

}  // namespace ptec
