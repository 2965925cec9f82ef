#pragma once

#include <map>

#include "quant/technique.h"

namespace ptec::inline quant {

// Builds QDQ copies of one float graph. Quantized weights are kept, as a search tries many assignments.
class Applier {
 public:
  Applier(const Graph& graph, const Statistics& statistics, const EncodingRules& rules, RangeMethod ranges,
          const std::vector<const TechniqueInfo*>& chosen, bool is_language_model);

  Body apply(const Assignment& assignment) { return apply(assignment, graph_.outputs()); }
  // With these values of the float graph as its outputs.
  Body apply(const Assignment& assignment, Values outputs);
  // The ops other than layers that stay in float, and why.
  std::vector<std::pair<Origin, std::string>> float_ops(const Assignment& assignment);
  // A graph of that one layer, from its float input to its float result.
  Body apply_alone(const Node& layer, const Precision& precision);
  // The same, for an input of other sizes.
  Body apply_alone(const Node& layer, const Precision& precision, const Type& input);

 private:
  Histogram calibrated_histogram(Value x);
  Activations plan_activations(const Assignment& assignment);
  ChannelScaling scaling_for(const LayerToQuantize& layer);
  const LayerWeights& weights_for(const LayerToQuantize& layer, const ChannelScaling& scaling, Value x);
  Value add_layer(const LayerToQuantize& layer, Value x);

  const Graph& graph_;
  const Statistics& statistics_;
  const EncodingRules& rules_;
  RangeMethod ranges_;
  std::vector<uint32_t> places_;
  LayerInputs layer_inputs_;
  std::vector<std::unique_ptr<Technique>> techniques_;
  std::map<int, Histogram> large_constants_;
  std::map<std::pair<int, int64_t>, bool> on_levels_;  // By the weight, and the size of its groups of 4 bits.
  // By the weight, its precision, whether the layer's input and its output are rescaled, and how the input is mixed.
  std::map<std::tuple<int, Precision, bool, bool, int64_t>, LayerWeights> weights_;
};

}  // namespace ptec::inline quant
