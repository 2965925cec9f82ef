// What the results share: their layers, and parts of their JSON. Not a public header.
#pragma once

#include <cmath>

#include "api/report.h"
#include "base/text.h"
#include "ir/origin.h"

namespace ptec {

inline Layer layer_of(const Origin& origin) { return {origin.module, origin.op, origin.source}; }
inline Origin origin_of(const Layer& layer) { return {layer.module, layer.op, layer.source}; }

// For summarize().
inline std::vector<std::pair<Origin, Error>> as_refusals(const std::vector<MethodReport::Fallback>& fallbacks) {
  std::vector<std::pair<Origin, Error>> refusals;
  for (const auto& [layer, reason] : fallbacks) refusals.emplace_back(origin_of(layer), Error("{}", reason));
  return refusals;
}

// Without braces, so that more can follow.
inline std::string json_fields(const Layer& layer) {
  return fmt::format(R"("module": {}, "op": {}, "source": {})", json_string(layer.module), json_string(layer.op),
                     json_string(layer.source));
}

// JSON has no infinities, so null stands for no noise at all.
inline std::string json_decibels(double snr) {
  return snr == INFINITY ? "null" : fmt::format("{:.2f}", snr > -999 ? snr : -999);
}

}  // namespace ptec
