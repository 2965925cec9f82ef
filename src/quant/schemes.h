// Which precision each layer gets.
#pragma once

#include "quant/quantizer.h"

namespace ptec::inline quant {

// Whether `pattern`, in which * stands for any text, is the module's path or that of one that it lies in.
bool matches_module(std::string_view pattern, std::string_view module);

// What a scheme gives a layer that can take it.
Precision scheme_precision(std::string_view name);

// Every convolution, linear layer and table of the graph, in order, with what the options give it.
std::vector<std::pair<const Node*, QuantizerResult::Layer>> assign_precisions(const Graph& graph,
                                                                              const EncodingRules& rules,
                                                                              const QuantizerOptions& options);
// The next more precise form that the backend takes. The last is float.
Precision raised(const Node& layer, const Precision& precision, const EncodingRules& rules);

}  // namespace ptec::inline quant
