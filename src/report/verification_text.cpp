#include <cmath>

#include "report/layers.h"

namespace ptec::inline report {
namespace {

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

}  // namespace

std::string RanOn::text() const {
  const char* npu = emulator ? ", and Qualcomm's emulator of the NPU" : "";
  if (name == "ptec") return fmt::format("ptec's engine{}", npu);
  return fmt::format("ExecuTorch {} with XNNPACK's weight cache {}{}", printable(release), weight_cache ? "on" : "off",
                     npu);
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

}  // namespace ptec::inline report
