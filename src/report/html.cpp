// The page itself is in page/. This gives it its data.
#include <cmath>
#include <unordered_map>

#include "base/json.h"
#include "base/text.h"
#include "report/port_table.h"
#include "report/quantization_text.h"

namespace ptec::inline report {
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
JsonValue page_number(double value) {
  if (std::isfinite(value)) return value;
  return value > 0 ? "Infinity" : value < 0 ? "-Infinity" : "NaN";
}

JsonValue page_task_figure(const QuantizationReport::TaskFigure& figure) {
  return {{"title", printable(task_figure_title(figure.name))},
          {"value", page_number(figure.value)},
          {"answers", figure.answers}};
}

JsonValue page_sample(const QuantizationReport::Sample& sample) {
  return {{"name", printable(sample.name)},
          {"snr", page_number(sample.snr)},
          {"task", json_array(sample.task, page_number)}};
}

JsonValue page_scheme(const SchemeComparison& each) {
  return {{"scheme", each.scheme},
          {"bytes", each.file_bytes},
          {"raised", each.raised_layers},
          {"snr", page_number(each.snr)},
          {"task", json_array(each.task_figures, page_task_figure)}};
}

// Long lists are rows rather than objects, and their strings are indices into one table, as most are repeated.
class PageData {
 public:
  JsonValue of(const Report& report) {
    const JsonValue methods = json_array(report.methods, [&](const MethodReport& each) { return method(each); });
    const std::string warnings = report.warnings();
    return {{"output", printable(report.output)},
            {"weights", printable(report.weights)},
            {"backend", report.backend},
            {"backends", report.backends},
            {"workspaceBackend", report.workspace_backend},
            {"runtime", report.oldest_runtime},
            {"fileBytes", report.file_bytes},
            {"weightsBytes", report.weights_bytes},
            {"seconds", report.seconds},
            {"soc", printable(report.npu.soc)},
            {"qairt", report.npu.qairt},
            {"kernels", report.kernels},
            {"warnings", split(warnings, '\n')},
            {"comparison", json_array(report.comparison, page_scheme)},
            {"methods", methods},
            {"strings", json_array(strings_, printable)}};
  }

 private:
  size_t id(std::string_view text) {
    const auto [at, fresh] = ids_.try_emplace(text, strings_.size());
    if (fresh) strings_.push_back(text);
    return at->second;
  }

  // The layer, then the texts, and then the numbers.
  JsonValue row(const Layer& layer, std::initializer_list<std::string_view> texts,
                const std::vector<JsonValue>& numbers = {}) {
    JsonValue cells = JsonValue::array();
    for (const std::string* text : {&layer.module, &layer.op, &layer.source}) cells.push_back(id(*text));
    for (const std::string_view text : texts) cells.push_back(id(text));
    for (const JsonValue& number : numbers) cells.push_back(number);
    return cells;
  }

  JsonValue quantization(const QuantizationReport& report) {
    if (report.scheme.empty()) return nullptr;
    const auto output = [](const QuantizationReport::Output& each) {
      return JsonValue{
          {"name", printable(each.name)}, {"snr", page_number(each.snr)}, {"isSelection", each.is_selection}};
    };
    const auto entry = [&](const QuantizationReport::Entry& each) {
      return row(each.layer, {each.precision, each.reason},
                 {page_number(each.snr), page_number(each.output_snr.value_or(NAN))});
    };
    return {{"scheme", report.scheme},
            {"calibrated", report.calibration_samples},
            {"measured", report.measured_samples},
            {"basis", basis_text(report)},
            {"task", json_array(report.task_figures, page_task_figure)},
            {"samples", json_array(report.worst_samples, page_sample)},
            {"outputs", json_array(with_parts(report.outputs), output)},
            {"layers", json_array(report.layers, entry)},
            {"floatOps", json_array(report.float_ops, entry)}};
  }

  JsonValue verification(const Verification& result) {
    const auto output = [](const Verification::Output& each) {
      return JsonValue{{"name", printable(each.name)},
                       {"snr", page_number(each.snr)},
                       {"error", page_number(each.largest_error)},
                       {"mismatch", printable(each.mismatch)},
                       {"passed", each.passed}};
    };
    const auto call = [&](const Verification::Call& each) {
      return JsonValue{{"inputs", each.inputs}, {"outputs", json_array(with_parts(each.outputs), output)}};
    };
    return {{"passed", result.passed},
            {"minSnr", page_number(result.min_snr)},
            {"ranOn", result.ran_on.text()},
            {"calls", json_array(result.calls, call)},
            {"departs", result.departs ? row(*result.departs, {}) : JsonValue()},
            {"notes", json_array(result.notes, printable)}};
  }

  JsonValue profile(const Profile& timed) {
    const auto step = [&](const Profile::Step& each) {
      return row(each.layer, {each.op}, {int{each.fast}, each.operations, each.seconds});
    };
    return {{"instructionSet", timed.instruction_set},
            {"threads", timed.threads},
            {"seconds", timed.seconds},
            {"steps", json_array(timed.steps, step)}};
  }

  JsonValue method(const MethodReport& report) {
    const auto op = [&](const MethodReport::Op& each) {
      return row(each.layer, {each.backend, each.kind, each.type},
                 {each.call, each.weight_bytes, each.planned_bytes, each.workspace_bytes,
                  static_cast<uint64_t>(std::min(each.cost, 1e18))});
    };
    const auto fallback = [&](const MethodReport::Fallback& each) { return row(each.layer, {each.reason}); };
    return {{"name", printable(report.name)},
            {"delegatedOps", report.delegated_ops},
            {"delegateCalls", report.delegate_calls},
            {"otherOps", report.kernel_ops + report.fallback_ops},
            {"arenaBytes", report.arena_bytes},
            {"workspaceBytes", report.workspace_bytes},
            {"costUnit", report.cost_unit},
            {"cycles", report.estimate.cycles},
            {"ports", json_array(report.ports, port_row)},
            {"ops", json_array(report.ops, op)},
            {"fallbacks", json_array(report.fallbacks, fallback)},
            {"quantization", quantization(report.quantization)},
            {"verification", report.verification ? verification(*report.verification) : JsonValue()},
            {"profile", report.profile && report.profile->failure.empty() ? profile(*report.profile) : JsonValue()}};
  }

  std::unordered_map<std::string_view, size_t> ids_;
  std::vector<std::string_view> strings_;
};

}  // namespace

std::string Report::html() const {
  const size_t marker = page.find(data_marker);
  std::string html(page.substr(0, marker));
  // Only a < can end a script element or start a comment in it, and in JSON one occurs only inside a string.
  for (const char c : json_text(PageData().of(*this))) html += c == '<' ? "\\u003c" : std::string(1, c);
  return html += page.substr(marker + data_marker.size());
}

}  // namespace ptec::inline report
