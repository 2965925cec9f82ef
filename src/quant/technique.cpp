#include "quant/technique.h"

#include "ops/index.h"
#include "quant/calibrate.h"
#include "quant/head.h"

namespace ptec::inline quant {

LayerInputs::LayerInputs(const Graph& graph, const Statistics& statistics, bool is_language_model)
    : statistics_(statistics),
      places_(places(graph)),
      language_head_(is_language_model ? find_head(graph).layer : nullptr) {}

const Channels* LayerInputs::of(const Node& layer) const {
  const auto found = statistics_.channels.find(places_[layer.output().id()]);
  const bool fits = found != statistics_.channels.end() && !layer.as<Take>() &&
                    layer.input().size(input_axis(layer)) == std::ssize(found->second.sums);
  return fits ? &found->second : nullptr;
}

std::span<const TechniqueInfo* const> all_techniques() {
  static constexpr const TechniqueInfo* all[] = {
#define PTEC_TECHNIQUE(name) &techniques::name,
#include "quant/techniques/list.inc"
#undef PTEC_TECHNIQUE
  };
  return all;
}

}  // namespace ptec::inline quant
