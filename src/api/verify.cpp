#include "api/verify.h"

#include <algorithm>
#include <cmath>

#include "api/loading/known_faults.h"
#include "api/loading/load.h"
#include "api/results.h"
#include "api/running/stock_runtime.h"
#include "api/verifying/compare.h"
#include "api/verifying/weights.h"

namespace ptec {
namespace {

// The stock runtime shows only outputs. The engine can name a layer, or else show that the two read the bytes apart.
void add_second_opinion(Verification& result, const Method& reference, const std::string& program,
                        VerifyOptions options) {
  options.load.on = "ptec";
  try {
    const Verification second = compare(reference, StoredProgram(program, options.load), options);
    result.departs = second.departs;
    result.notes.emplace_back(second.passed
                                  ? "the same program passes on ptec's engine, so the fault shows only on this runtime"
                                  : "the same program fails on ptec's engine too");
  } catch (const Error& error) {
    result.notes.push_back("ptec's engine does not take the program: " + error.message);
  }
}

void add_weights(Verification& result, const WeightComparison& weights, const Method& reference) {
  result.weights = weights.verdict;
  if (weights.verdict == Verification::Weights::not_compared)
    result.notes.push_back("the weights were not compared: " + weights.reason);
  if (weights.verdict != Verification::Weights::different) return;
  result.passed = false;
  result.departs = in_export(weights.layer, *reference.graph);
  result.notes.emplace_back("a weight in the program is not the export's");
}

std::string output_verdict(const Verification::Output& o) {
  if (!o.mismatch.empty()) return o.mismatch;
  if (o.differing > 0)
    return fmt::format("differs in {}, {}", counted(o.differing, "element"),
                       o.passed ? "at near ties" : "which rounding does not explain");
  if (o.snr == INFINITY) return "equal";
  if (o.snr == -INFINITY) return "its NaNs or infinities are in other places";
  return fmt::format("{:.1f} dB, largest error {:.3g}", o.snr, o.largest_error);
}

std::string output_line(const Verification::Output& o, std::string_view indent) {
  return fmt::format("  {:5} {}{}\n", o.passed ? "ok" : "wrong", indent, printable(o.name + ": " + output_verdict(o)));
}

// JSON has no infinities.
std::string output_json(const Verification::Output& o) {
  return fmt::format(
      R"({{"name": {}, "snr_db": {}, "largest_error": {}, "differing": {}, "mismatch": {}, "passed": {}, "parts": {}}})",
      json_string(o.name), json_decibels(o.snr),
      std::isfinite(o.largest_error) ? fmt::format("{}", o.largest_error) : "null", o.differing,
      json_string(o.mismatch), o.passed, json_list(o.parts, output_json));
}

const char* weights_name(Verification::Weights weights) {
  if (weights == Verification::Weights::not_compared) return "not_compared";
  return weights == Verification::Weights::equal ? "equal" : "different";
}

}  // namespace

Verification verify(const std::string& model, const std::string& program, const VerifyOptions& options) {
  const Method reference = load_method(model, options.load);
  const StoredProgram stored(program, options.load);
  return within(program, [&] {
    Verification result = compare(reference, stored, options);
    if (!result.passed && wants_stock_runtime(options.load)) add_second_opinion(result, reference, program, options);
    add_weights(result, compare_weights(model, stored, options.load), reference);
    for (const std::string& fault : known_faults(stored.program())) result.notes.push_back(fault);
    return result;
  });
}

std::string Verification::summary() const {
  std::string text;
  for (size_t k = 0; k < calls.size(); ++k) {
    text += fmt::format("call {}  {}\n", k, printable(calls[k].inputs));
    for (const Output& o : calls[k].outputs) {
      text += output_line(o, "");
      for (const Output& part : o.parts) text += output_line(part, "  ");
    }
  }
  text += fmt::format("the program ran on {}{}\n", ran_on.text(),
                      ran_on.name == "ptec" ? "; verify --on executorch uses the stock runtime" : "");
  if (weights == Weights::equal) text += "its weights are the export's, byte for byte\n";
  for (const std::string& note : notes) text += "note: " + printable(note) + '\n';
  if (departs) text += fmt::format("the first layer that departs is {}\n", printable(to_string(origin_of(*departs))));
  return text +
         fmt::format("{} {}: outputs must reach {:.0f} dB\n", printable(method), passed ? "passed" : "failed", min_snr);
}

std::string Verification::json() const {
  const auto call = [&](const Call& c) {
    return fmt::format(R"({{"inputs": {}, "outputs": {}}})", json_string(c.inputs), json_list(c.outputs, output_json));
  };
  const std::string layer = departs ? "{" + json_fields(*departs) + "}" : "null";
  return fmt::format(R"({{"method": {}, "passed": {}, "min_snr_db": {}, "ran_on": {}, "weights": "{}", )"
                     R"("calls": {}, "departs": {}, "notes": {}}})"
                     "\n",
                     json_string(method), passed, std::clamp(min_snr, -999.0, 999.0), ran_on.json(),
                     weights_name(weights), json_list(calls, call), layer, json_list(notes, json_string));
}

}  // namespace ptec
