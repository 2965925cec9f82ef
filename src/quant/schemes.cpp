#include "quant/schemes.h"

#include <algorithm>

#include "ops/conv.h"
#include "ops/experts.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "quant/exact_structures.h"

namespace ptec::inline quant {
namespace {

// In the table below, this stands for the user's group size.
constexpr int64_t users_group = 1;

struct Scheme {
  std::string_view name;
  Precision precision;
  bool prefers_dynamic_linear = false;
  bool throughout = false;  // It is for backends with EncodingRules::throughout.
};
constexpr Scheme schemes[] = {
    {.name = "int8",
     .precision = {.activations = Precision::calibrated, .weight_bits = 8},
     .prefers_dynamic_linear = true},
    {.name = "int8-static", .precision = {.activations = Precision::calibrated, .weight_bits = 8}},
    {.name = "int8-dynamic", .precision = {.activations = Precision::dynamic, .weight_bits = 8}},
    {.name = "8da4w", .precision = {.activations = Precision::dynamic, .weight_bits = 4, .group = users_group}},
    {.name = "int8-weights", .precision = {.weight_bits = 8}},
    {.name = "int4-weights", .precision = {.weight_bits = 4, .group = users_group}},
    {.name = "8a8w", .precision = {.activations = Precision::calibrated, .weight_bits = 8}, .throughout = true},
    {.name = "16a8w",
     .precision = {.activations = Precision::calibrated, .weight_bits = 8, .activation_bits = 16},
     .throughout = true},
    {.name = "16a16w",
     .precision = {.activations = Precision::calibrated, .weight_bits = 16, .activation_bits = 16},
     .throughout = true},
    {.name = "16a4w",
     .precision = {.activations = Precision::calibrated, .weight_bits = 4, .activation_bits = 16},
     .throughout = true},
    {.name = "16a4w-block",
     .precision = {.activations = Precision::calibrated, .weight_bits = 4, .group = users_group, .activation_bits = 16},
     .throughout = true},
    {.name = "fp16", .throughout = true},
    {.name = "float"},
};

bool matches(std::string_view pattern, std::string_view text) {
  const std::vector<std::string_view> pieces = split(pattern, '*');
  if (pieces.size() == 1 || !text.starts_with(pieces[0])) return pattern == text;
  text.remove_prefix(pieces[0].size());
  for (const std::string_view piece : std::span(pieces).subspan(1, pieces.size() - 2)) {
    const size_t at = text.find(piece);
    if (at == text.npos) return false;
    text.remove_prefix(at + piece.size());
  }
  return text.ends_with(pieces.back());
}

bool has_layers(const Body& body) {
  bool found = false;
  for_each_graph(*body, [&](const Graph& graph) {
    found |= std::ranges::any_of(
        graph.nodes(), [](const Node* node) { return node->as<Conv>() || node->as<Linear>() || is_layer(*node); });
  });
  return found;
}

// The nearest thing to `wanted` that the backend takes, and why it is not `wanted` itself.
std::pair<Precision, std::string> nearest_supported(const Node& layer, const Scheme& scheme, int64_t group,
                                                    const EncodingRules& rules) {
  Precision wanted = scheme.precision;
  if (wanted.group == users_group) wanted.group = group;
  if (layer.as<Take>()) wanted.activations = Precision::real;
  // A linear layer mostly sits between float ops, so its input is quantized at each call anyway. Taking the range of
  // each row then costs little, and it is what keeps a transformer from collapsing.
  if (const Precision dynamic{.activations = Precision::dynamic, .weight_bits = 8};
      layer.as<Linear>() && scheme.prefers_dynamic_linear && !rules.refusal(layer, dynamic))
    wanted = dynamic;
  const int64_t row = weight_of(layer).size(layer.as<Conv>() ? input_axis(layer) : 1).value();
  std::string reason;
  if (wanted.activations == Precision::calibrated && counts_routed_tokens(layer.input().size(0))) {
    reason = "it is an expert, which calibration may seldom reach";
    wanted.activations = Precision::dynamic;
  }
  const Precision int8{.activations = wanted.activations, .weight_bits = 8, .activation_bits = wanted.activation_bits};
  if (wanted.group >= row) wanted.group = 0;
  if (wanted.group && row % wanted.group != 0) {
    reason = fmt::format("its {} inputs are not a multiple of the group size", row);
    wanted = int8;
  }
  // Groups are a refinement: a scheme's weights-only form may do without them.
  if (const auto refusal = rules.refusal(layer, wanted);
      refusal && wanted.group && wanted.activations == Precision::real) {
    reason = *refusal;
    wanted.group = 0;
  }
  for (const Precision& tried : {wanted, int8}) {
    const std::optional<std::string> refusal = rules.refusal(layer, tried);
    if (!refusal) return {tried, reason};
    reason = *refusal;
  }
  return {{}, reason};
}

}  // namespace

std::string to_string(const Precision& precision) {
  if (precision.weight_bits == 32) return "float";
  constexpr std::string_view activations[] = {"float", "dynamic int8", "calibrated int8"};
  const bool wide = precision.activation_bits == 16;
  return fmt::format("{}-bit weights{}, {} activations", precision.weight_bits,
                     precision.group ? fmt::format(" in groups of {}", precision.group) : "",
                     wide ? "calibrated 16-bit" : activations[precision.activations]);
}

std::vector<std::string> scheme_names() {
  std::vector<std::string> names;
  for (const Scheme& scheme : schemes) names.emplace_back(scheme.name);
  return names;
}

std::vector<std::string> scheme_names(bool throughout) {
  std::vector<std::string> names;
  for (const Scheme& scheme : schemes)
    if (scheme.throughout == throughout) names.emplace_back(scheme.name);
  return names;
}

Precision scheme_precision(std::string_view name) {
  const Scheme* scheme = std::ranges::find(schemes, name, &Scheme::name);
  return scheme == std::end(schemes) ? Precision() : scheme->precision;
}

bool matches_module(std::string_view pattern, std::string_view module) {
  return matches(pattern, module) || matches(std::string(pattern) + ".*", module);
}

std::vector<std::pair<const Node*, QuantizerResult::Layer>> assign_precisions(const Graph& graph,
                                                                              const EncodingRules& rules,
                                                                              const QuantizerOptions& options) {
  const auto scheme_of = [&](const std::string& name) {
    const Scheme* scheme = std::ranges::find(schemes, name, &Scheme::name);
    if (scheme == std::end(schemes) || (scheme->throughout != rules.throughout && name != "float"))
      throw Error("this backend has no scheme called {}", name)
          .help("choose one of {}", join(scheme_names(rules.throughout)));
    return scheme;
  };
  scheme_of(options.scheme);
  require(options.group > 0, "the group size must be positive");
  std::vector<std::pair<const Node*, QuantizerResult::Layer>> layers;
  const std::map<int, std::string> exact = exact_layers(graph);
  std::vector<bool> matched(options.exceptions.size()), named(graph.node_limit());
  for (const Node* node : graph.nodes()) {
    if (node->op().has(ordered) && std::ranges::any_of(node->op().bodies(), has_layers))
      layers.push_back({node, {node->origin(), {}, "layers inside branches and loops are not quantized"}});
    // Where all is in integers, a table or a product of activations is an op like any other.
    if (!node->as<Conv>() && !node->as<Linear>() && (rules.throughout || (!is_layer(*node) && !node->as<MatMul>())))
      continue;
    QuantizerResult::Layer& layer = layers.emplace_back(node, QuantizerResult::Layer{node->origin()}).second;
    const Scheme* wanted = scheme_of(options.scheme);
    for (size_t k = 0; k < matched.size(); ++k)
      if (matches_module(options.exceptions[k].first, node->origin().module)) {
        matched[k] = named[node->id()] = true;
        wanted = scheme_of(options.exceptions[k].second);
      }
    if (!is_layer(*node))
      layer.reason = "it has no constant f32 weights";
    else if (quantized_source(weight_of(*node)))
      layer.reason = "it was quantized before export";
    else if (wanted->precision == Precision{})
      layer.reason = "it was asked to stay in float";
    else if (exact.contains(node->id()) && !named[node->id()])
      layer.reason = exact.at(node->id());
    else
      std::tie(layer.precision, layer.reason) = nearest_supported(*node, *wanted, options.group, rules);
  }
  // A table that is tied to a more precise layer reads that layer's weights, rather than being stored again.
  std::map<int, Precision> finest;  // By weight.
  for (const auto& [head, its] : layers) {
    if (!head->as<Linear>()) continue;
    Precision& best = finest.try_emplace(weight_of(*head).id(), its.precision).first->second;
    if (its.precision.weight_bits > best.weight_bits) best = its.precision;
  }
  for (auto& [table, own] : layers) {
    const auto head = table->as<Take>() && !named[table->id()] ? finest.find(weight_of(*table).id()) : finest.end();
    if (head == finest.end() || head->second.weight_bits <= own.precision.weight_bits) continue;
    own.precision = {.weight_bits = head->second.weight_bits, .group = head->second.group};
    own.reason = "it shares the weights of a more precise layer";
  }
  if (const auto missed = std::ranges::find(matched, false); missed != matched.end())
    throw Error("no layer with weights matches {}", options.exceptions[missed - matched.begin()].first)
        .help("give a module's path{}; * stands for any text",
              layers.empty() ? "" : ", such as " + layers.back().second.origin.module);
  return layers;
}

Precision raised(const Node& layer, const Precision& precision, const EncodingRules& rules) {
  if (rules.throughout) {
    for (const int bits : {8, 16})
      if (const Precision next{.activations = Precision::calibrated, .weight_bits = bits, .activation_bits = 16};
          bits >= precision.weight_bits && next != precision && !rules.refusal(layer, next))
        return next;
    return {};
  }
  const auto fineness = [](const Precision& each) { return std::pair(each.weight_bits, -each.activations); };
  for (const Precision::Activations activations : {Precision::calibrated, Precision::dynamic, Precision::real})
    if (const Precision next{.activations = activations, .weight_bits = 8};
        activations <= precision.activations && fineness(next) > fineness(precision) && !rules.refusal(layer, next))
      return next;
  return {};
}

}  // namespace ptec::inline quant
