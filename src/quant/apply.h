#pragma once

#include <map>

#include "quant/layers.h"

namespace ptec {

// The precision of each layer that is quantized, by the id of its node.
using Assignment = std::map<int, Precision>;

// Builds quantized copies of one float graph. Rounded weights are kept, as a search tries many assignments.
class Applier {
 public:
  Applier(const Graph& graph, const Statistics& statistics, const EncodingRules& rules, const Techniques& techniques)
      : graph_(graph), statistics_(statistics), rules_(rules), techniques_(techniques), places_(places(graph)) {}

  Body apply(const Assignment& assignment);
  // The ops other than layers that stay in float, and why.
  std::vector<std::pair<Origin, std::string>> float_ops(const Assignment& assignment);
  // A graph of that one layer, from its float input to its float result.
  Body apply_alone(const Node& layer, const Precision& precision);

 private:
  struct Activations;
  const Channels* channels(const Node& layer) const;
  const std::vector<float>& divisors(Value x);
  Activations plan_activations(const Assignment& assignment);
  Type encoding(const Values& members, const std::vector<bool>& equalized);
  Value add_layer(const Node& layer, const Precision& precision, Value x, bool divided_input, Value divided_output);

  const Graph& graph_;
  const Statistics& statistics_;
  const EncodingRules& rules_;
  Techniques techniques_;
  std::vector<uint32_t> places_;
  std::map<int, std::vector<float>> divisors_;
  std::map<std::tuple<int, Precision, bool, bool>, LayerWeights> weights_;
};

}  // namespace ptec
