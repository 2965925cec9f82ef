#pragma once

#include <map>

#include "quant/activations.h"
#include "quant/layers.h"

namespace ptec {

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
  const Node* sole_linear(Value weight);
  const Node* leader(const Node& layer, const Assignment& assignment);
  const Channels* recorded(const Node& layer) const;
  const Channels* channels(const Node& layer) const;
  const std::vector<float>& divisors(Value x);
  Histogram seen(Value x);
  bool equalized(Value x, const Assignment& assignment);
  Activations plan(const Assignment& assignment);
  const ErrorFeedback* feedback(const Node& layer, const Precision& precision);
  Value add_layer(const Node& layer, const Node& rounded_for, const Precision& precision, Value x, bool divided_input,
                  Value divided_output);

  const Graph& graph_;
  const Statistics& statistics_;
  const EncodingRules& rules_;
  Techniques techniques_;
  std::vector<uint32_t> places_;
  std::map<int, const Node*> sole_linears_;
  std::map<int, std::vector<float>> divisors_;
  std::map<int, ErrorFeedback> feedbacks_;
  std::map<int, Histogram> large_constants_;
  std::map<std::tuple<int, Precision, bool, bool>, LayerWeights> weights_;
};

}  // namespace ptec
