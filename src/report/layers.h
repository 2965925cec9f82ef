// Between a node's origin and a result's layer.
#pragma once

#include "base/text.h"
#include "ir/origin.h"
#include "report/report.h"

namespace ptec::inline report {

inline Layer layer_of(const Origin& origin) { return {origin.module, origin.op, origin.source}; }
inline Origin origin_of(const Layer& layer) { return {layer.module, layer.op, layer.source}; }

// For summarize().
inline std::vector<std::pair<Origin, Error>> as_refusals(const std::vector<MethodReport::Fallback>& fallbacks) {
  std::vector<std::pair<Origin, Error>> refusals;
  for (const auto& [layer, reason] : fallbacks) refusals.emplace_back(origin_of(layer), Error("{}", reason));
  return refusals;
}

// For a summary. Layers with the same op and reason share a line.
inline std::string fallback_lines(const std::vector<MethodReport::Fallback>& fallbacks) {
  std::string text;
  for (const std::string& line : summarize(as_refusals(fallbacks), "").notes) text += "    " + printable(line) + '\n';
  return text;
}

}  // namespace ptec::inline report
