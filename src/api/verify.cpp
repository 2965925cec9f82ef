#include "api/verify.h"

#include <algorithm>
#include <cmath>

#include "api/loading/load.h"
#include "api/results.h"
#include "api/verifying/changed_weight.h"
#include "api/verifying/compare.h"

namespace ptec {

Verification verify(const std::string& model, const std::string& program, const VerifyOptions& options) {
  const Method reference = load_method(model, options.load);
  const StoredProgram stored(program, options.load);
  return within(program, [&] {
    Verification result = compare(reference, stored, options);
    if (const std::optional<Origin> layer = changed_weight(model, stored, options.load)) {
      result.passed = false;
      result.departs = in_export(*layer, *reference.graph);
      result.notes.emplace_back("a weight in the program is not the export's");
    }
    return result;
  });
}

std::string Verification::summary() const {
  std::string text;
  for (size_t k = 0; k < calls.size(); ++k) {
    text += fmt::format("call {}  {}\n", k, printable(calls[k].inputs));
    for (const Output& o : calls[k].outputs) {
      const std::string how = !o.mismatch.empty() ? o.mismatch
                              : o.snr == INFINITY ? "equal"
                              : o.snr == -INFINITY
                                  ? "its NaNs or infinities are in other places"
                                  : fmt::format("{:.1f} dB, largest error {:.3g}", o.snr, o.largest_error);
      text += fmt::format("  {:5} {}\n", o.passed ? "ok" : "wrong", printable(o.name + ": " + how));
    }
  }
  for (const std::string& note : notes) text += "note: " + printable(note) + '\n';
  if (departs) text += fmt::format("the first layer that departs is {}\n", printable(to_string(origin_of(*departs))));
  return text +
         fmt::format("{} {}: outputs must reach {:.0f} dB\n", printable(method), passed ? "passed" : "failed", min_snr);
}

std::string Verification::json() const {
  // JSON has no infinities.
  const auto output = [](const Output& o) {
    return fmt::format(R"({{"name": {}, "snr_db": {}, "largest_error": {}, "mismatch": {}, "passed": {}}})",
                       json_string(o.name), json_decibels(o.snr),
                       std::isfinite(o.largest_error) ? fmt::format("{}", o.largest_error) : "null",
                       json_string(o.mismatch), o.passed);
  };
  const auto call = [&](const Call& c) {
    return fmt::format(R"({{"inputs": {}, "outputs": {}}})", json_string(c.inputs), json_list(c.outputs, output));
  };
  const std::string layer = departs ? "{" + json_fields(*departs) + "}" : "null";
  return fmt::format(R"({{"method": {}, "passed": {}, "min_snr_db": {}, "calls": {}, "departs": {}, "notes": {}}})"
                     "\n",
                     json_string(method), passed, std::clamp(min_snr, -999.0, 999.0), json_list(calls, call), layer,
                     json_list(notes, json_string));
}

}  // namespace ptec
