// What the results' JSON forms share. Private to this folder.
#pragma once

#include <cmath>

#include "api/report.h"
#include "base/text.h"

namespace ptec {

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
