// The page itself is in page/. This gives it its data.
#include <cmath>
#include <unordered_map>

#include "api/report.h"
#include "base/text.h"

namespace ptec {
namespace {

// The page lists each part of an output as one more.
template <class Output>
std::vector<Output> with_parts(const std::vector<Output>& outputs) {
  std::vector<Output> all;
  for (const Output& whole : outputs) {
    all.push_back(whole);
    for (const Output& part : whole.parts) all.emplace_back(part).name = fmt::format("{} ({})", whole.name, part.name);
  }
  return all;
}

constexpr std::string_view page =
#include <report_page.inc>
    ;
constexpr std::string_view data_marker = "{data}";

// JSON has no infinities, and JavaScript's Number() reads these strings.
std::string number(double value) {
  if (std::isfinite(value)) return fmt::format("{:.6g}", value);
  return value > 0 ? R"("Infinity")" : value < 0 ? R"("-Infinity")" : R"("NaN")";
}

// Long lists are rows rather than objects, and their strings are indices into one table, as most are repeated.
class PageData {
 public:
  std::string json(const Report& r) {
    const std::string methods = json_list(r.methods, [&](const MethodReport& m) { return method(m); });
    return fmt::format(
        R"({{"output": {}, "weights": {}, "backend": {}, "runtime": {}, "fileBytes": {}, "weightsBytes": {}, )"
        R"("seconds": {}, "soc": {}, "qairt": {}, "kernels": {}, "warnings": {}, "methods": {}, "strings": {}}})",
        json_string(r.output), json_string(r.weights), json_string(r.backend), json_string(r.oldest_runtime),
        r.file_bytes, r.weights_bytes, number(r.seconds), json_string(r.npu.soc), json_string(r.npu.qairt),
        json_list(r.kernels, json_string), json_list(split(r.warnings(), '\n'), json_string), methods,
        json_list(strings_, json_string));
  }

 private:
  size_t id(std::string_view text) {
    const auto [at, fresh] = ids_.try_emplace(text, strings_.size());
    if (fresh) strings_.push_back(text);
    return at->second;
  }

  // A row starts with its layer. The braces make the ids come in one order with any compiler.
  std::string row(const Layer& layer, std::initializer_list<std::string_view> texts, const std::string& numbers = {}) {
    std::vector<size_t> ids{id(layer.module), id(layer.op), id(layer.source)};
    for (const std::string_view text : texts) ids.push_back(id(text));
    return '[' + join(ids, ",") + numbers + ']';
  }

  std::string quantization(const QuantizationReport& q) {
    if (q.scheme.empty()) return "null";
    const auto output = [](const QuantizationReport::Output& o) {
      return fmt::format(R"({{"name": {}, "snr": {}}})", json_string(o.name), number(o.snr));
    };
    const auto entry = [&](const QuantizationReport::Entry& e) {
      return row(e.layer, {e.precision, e.reason}, ',' + number(e.snr));
    };
    const std::string layers = json_list(q.layers, entry), float_ops = json_list(q.float_ops, entry);
    return fmt::format(
        R"({{"scheme": {}, "calibrated": {}, "measured": {}, "outputs": {}, "layers": {}, "floatOps": {}}})",
        json_string(q.scheme), q.calibration_samples, q.measured_samples, json_list(with_parts(q.outputs), output), layers,
        float_ops);
  }

  std::string verification(const Verification& v) {
    const auto output = [](const Verification::Output& o) {
      return fmt::format(R"({{"name": {}, "snr": {}, "error": {}, "mismatch": {}, "passed": {}}})", json_string(o.name),
                         number(o.snr), number(o.largest_error), json_string(o.mismatch), o.passed);
    };
    const auto call = [&](const Verification::Call& c) {
      return fmt::format(R"({{"inputs": {}, "outputs": {}}})", json_string(c.inputs), json_list(with_parts(c.outputs), output));
    };
    return fmt::format(R"({{"passed": {}, "minSnr": {}, "ranOn": {}, "calls": {}, "departs": {}, "notes": {}}})",
                       v.passed, number(v.min_snr), json_string(v.ran_on.text()), json_list(v.calls, call),
                       v.departs ? row(*v.departs, {}) : "null", json_list(v.notes, json_string));
  }

  std::string profile(const Profile& p) {
    const auto step = [&](const Profile::Step& s) {
      return row(s.layer, {s.op}, fmt::format(",{:d},{},{}", s.fast, number(s.operations), number(s.seconds)));
    };
    return fmt::format(R"({{"instructionSet": {}, "threads": {}, "seconds": {}, "steps": {}}})",
                       json_string(p.instruction_set), p.threads, number(p.seconds), json_list(p.steps, step));
  }

  std::string method(const MethodReport& m) {
    const std::string ops = json_list(m.ops, [&](const MethodReport::Op& op) {
      return row(op.layer, {op.backend, op.kind, op.type},
                 fmt::format(",{},{},{},{}", op.call, op.weight_bytes, op.planned_bytes, op.workspace_bytes));
    });
    const std::string fallbacks =
        json_list(m.fallbacks, [&](const MethodReport::Fallback& f) { return row(f.layer, {f.reason}); });
    const std::string quantized = quantization(m.quantization);
    const std::string verified = m.verification ? verification(*m.verification) : "null";
    const std::string timed = m.profile && m.profile->failure.empty() ? profile(*m.profile) : "null";
    return fmt::format(
        R"({{"name": {}, "delegatedOps": {}, "delegateCalls": {}, "otherOps": {}, "arenaBytes": {}, )"
        R"("workspaceBytes": {}, "cycles": {}, "ops": {}, "fallbacks": {}, "quantization": {}, "verification": {}, )"
        R"("profile": {}}})",
        json_string(m.name), m.delegated_ops, m.delegate_calls, m.kernel_ops + m.fallback_ops, m.arena_bytes,
        m.workspace_bytes, m.estimate.cycles, ops, fallbacks, quantized, verified, timed);
  }

  std::unordered_map<std::string_view, size_t> ids_;
  std::vector<std::string_view> strings_;
};

}  // namespace

std::string Report::html() const {
  const size_t marker = page.find(data_marker);
  std::string html(page.substr(0, marker));
  // Only a < can end a script element or start a comment in it, and in JSON one occurs only inside a string.
  for (const char c : PageData().json(*this)) c == '<' ? html += "\\u003c" : html += c;
  return html += page.substr(marker + data_marker.size());
}

}  // namespace ptec
