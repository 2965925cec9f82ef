// Every result as JSON. The keys are part of the interface.
#include "base/json.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "report/benchmark.h"
#include "report/description.h"
#include "report/generation.h"
#include "report/op_table.h"
#include "report/quality.h"

namespace ptec::inline report {
namespace {

std::string json_line(const JsonValue& value) { return json_text(value) + '\n'; }

JsonValue value_if(bool present, const JsonValue& value) { return present ? value : JsonValue(); }

// JSON has no infinities, so null stands for no noise at all.
JsonValue decibels_json(double snr) {
  return value_if(snr != INFINITY, std::round((snr > -999 ? snr : -999) * 100) / 100);
}

JsonValue with_layer(const Layer& layer, const JsonValue& more = JsonValue::object()) {
  JsonValue all{{"module", layer.module}, {"op", layer.op}, {"source", layer.source}};
  all.update(more);
  return all;
}

JsonValue fallback_json(const MethodReport::Fallback& fallback) {
  return with_layer(fallback.layer, {{"reason", fallback.reason}});
}

template <class Step>
JsonValue step_json(const Step& step) {
  return with_layer(
      step.layer,
      {{"step", step.op}, {"fast", step.fast}, {"operations", step.operations}, {"ms", step.seconds * 1000}});
}

JsonValue ran_on_json(const RanOn& ran_on) {
  const bool stock = ran_on.name != "ptec";
  return {{"name", ran_on.name},
          {"release", value_if(stock, ran_on.release)},
          {"weight_cache", value_if(stock, ran_on.weight_cache)},
          {"emulator", ran_on.emulator}};
}

JsonValue verified_output_json(const Verification::Output& output) {
  return {{"name", output.name},
          {"snr_db", decibels_json(output.snr)},
          {"largest_error", output.largest_error},
          {"differing", output.differing},
          {"mismatch", output.mismatch},
          {"passed", output.passed},
          {"parts", json_array(output.parts, verified_output_json)}};
}

JsonValue verification_json(const Verification& result) {
  constexpr const char* verdicts[] = {"not_compared", "equal", "different"};
  const auto call_json = [](const Verification::Call& call) {
    return JsonValue{{"inputs", call.inputs}, {"outputs", json_array(call.outputs, verified_output_json)}};
  };
  return {{"method", result.method},
          {"passed", result.passed},
          {"min_snr_db", std::clamp(result.min_snr, -999.0, 999.0)},
          {"ran_on", ran_on_json(result.ran_on)},
          {"weights", verdicts[static_cast<size_t>(result.weights)]},
          {"calls", json_array(result.calls, call_json)},
          {"departs", result.departs ? with_layer(*result.departs) : JsonValue()},
          {"notes", result.notes}};
}

JsonValue profile_json(const Profile& profile) {
  if (!profile.failure.empty()) return {{"failure", profile.failure}};
  return {{"median_ms", profile.seconds * 1000},
          {"threads", profile.threads},
          {"instruction_set", profile.instruction_set},
          {"steps", json_array(profile.steps, step_json<Profile::Step>)}};
}

JsonValue figure_json(const QuantizationReport::Output& output) {
  return {{"name", output.name},
          {"snr_db", decibels_json(output.snr)},
          {"is_selection", output.is_selection},
          {"parts", json_array(output.parts, figure_json)}};
}

JsonValue task_figure_json(const QuantizationReport::TaskFigure& figure) {
  return {{"name", figure.name},
          {"output", value_if(!figure.output.empty(), figure.output)},
          {"value", figure.value},
          {"answers", figure.answers}};
}

JsonValue comparison_json(const SchemeComparison& each) {
  return {{"scheme", each.scheme},
          {"file_bytes", each.file_bytes},
          {"raised_layers", each.raised_layers},
          {"snr_db", decibels_json(each.snr)},
          {"task_figures", json_array(each.task_figures, task_figure_json)}};
}

JsonValue quantization_json(const QuantizationReport& report) {
  if (report.scheme.empty()) return nullptr;
  constexpr const char* bases[] = {"unseen", "held_back", "trial", "one_sample", "fitted"};
  const auto sample_json = [](const QuantizationReport::Sample& sample) {
    return JsonValue{{"name", sample.name}, {"snr_db", decibels_json(sample.snr)}, {"task_figures", sample.task}};
  };
  const auto [kept, lost, invented] = report.detections.value_or(QuantizationReport::Detections());
  const auto entry_json = [](const QuantizationReport::Entry& entry) {
    return with_layer(entry.layer, {{"precision", entry.precision},
                                    {"reason", entry.reason},
                                    {"snr_db", decibels_json(entry.snr)},
                                    {"output_snr_db", decibels_json(entry.output_snr.value_or(INFINITY))}});
  };
  return {
      {"scheme", report.scheme},
      {"calibration_samples", report.calibration_samples},
      {"own_tokens", report.own_tokens},
      {"measured_samples", report.measured_samples},
      {"seconds", report.seconds},
      {"outputs", json_array(report.outputs, figure_json)},
      {"layers", json_array(report.layers, entry_json)},
      {"float_ops", json_array(report.float_ops, entry_json)},
      {"on_emulator", report.on_emulator},
      {"basis", bases[static_cast<size_t>(report.basis)]},
      {"task_figures", json_array(report.task_figures, task_figure_json)},
      {"detections", value_if(report.detections.has_value(), {{"kept", kept}, {"lost", lost}, {"invented", invented}})},
      {"worst_samples", json_array(report.worst_samples, sample_json)},
      {"warnings", report.warnings}};
}

JsonValue op_json(const MethodReport::Op& op) {
  return with_layer(op.layer, {{"backend", op.backend},
                               {"kind", op.kind},
                               {"type", op.type},
                               {"call", op.call},
                               {"weight_bytes", op.weight_bytes},
                               {"planned_bytes", op.planned_bytes},
                               {"workspace_bytes", op.workspace_bytes},
                               {"cost", std::round(op.cost)}});
}

JsonValue port_json(const MethodReport::Port& port) {
  return {{"name", port.name},
          {"input", port.input},
          {"dtype", port.dtype},
          {"sizes", json_array(port.sizes, [](int64_t size) { return value_if(size != INT64_MAX, size); })},
          {"dynamic", port.dynamic},
          {"layout", value_if(!port.layout.empty(), port.layout)},
          {"dim_order", port.dim_order},
          {"scale", port.scale},
          {"zero_point", port.zero_point},
          {"note", port.note}};
}

JsonValue text_runner_json(const TextRunnerReport& runner) {
  return {{"context", runner.context},
          {"fails_at_end", runner.fails_at_end},
          {"num_bos", runner.num_bos ? JsonValue(*runner.num_bos) : JsonValue()},
          {"chat_template", value_if(!runner.chat_template.empty(), runner.chat_template)}};
}

JsonValue method_json(const MethodReport& method) {
  const MethodReport::Estimate& estimate = method.estimate;
  return {{"name", method.name},
          {"delegated_ops", method.delegated_ops},
          {"delegate_calls", method.delegate_calls},
          {"kernel_ops", method.kernel_ops},
          {"arena_bytes", method.arena_bytes},
          {"workspace_bytes", method.workspace_bytes},
          {"cost_unit", method.cost_unit},
          {"kv_cache", method.kv_cache ? JsonValue{{"dtype", method.kv_cache->dtype},
                                                   {"bytes", method.kv_cache->bytes},
                                                   {"windowed", method.kv_cache->windowed}}
                                       : JsonValue()},
          {"fallbacks", json_array(method.fallbacks, fallback_json)},
          {"expanded_bytes", method.expanded_bytes},
          {"quantization", quantization_json(method.quantization)},
          {"fallback_ops", method.fallback_ops},
          {"fallback_calls", method.fallback_calls},
          {"ports", json_array(method.ports, port_json)},
          {"estimate",
           {{"cycles", estimate.cycles},
            {"unmodelled_ops", estimate.unmodelled_ops},
            {"read_bytes", estimate.read_bytes},
            {"written_bytes", estimate.written_bytes},
            {"spilled_bytes", estimate.spilled_bytes}}},
          {"check", method.check ? JsonValue{{"samples", method.check->samples}, {"skipped", method.check->skipped}}
                                 : JsonValue()},
          {"verification", method.verification ? verification_json(*method.verification) : JsonValue()},
          {"profile", method.profile ? profile_json(*method.profile) : JsonValue()},
          {"ops", json_array(method.ops, op_json)}};
}

}  // namespace

std::string RanOn::json() const { return json_text(ran_on_json(*this)); }

std::string Verification::json() const { return json_line(verification_json(*this)); }

std::string Report::json() const {
  const JsonValue chip{{"soc", npu.soc},
                       {"qairt", npu.qairt},
                       {"seconds", npu.seconds},
                       {"faults", json_array(npu.faults, fallback_json)}};
  return json_line(
      {{"version", 1},
       {"output", output},
       {"backend", backend},
       {"oldest_runtime", oldest_runtime},
       {"library", library.empty() ? JsonValue() : JsonValue(library)},
       {"file_bytes", file_bytes},
       {"weights_bytes", weights_bytes},
       {"seconds", seconds},
       {"npu", value_if(!npu.soc.empty(), chip)},
       {"text_runner", text_runner ? text_runner_json(*text_runner) : JsonValue()},
       {"methods", json_array(methods, method_json)},
       {"comparison", json_array(comparison, comparison_json)},
       {"kernels", kernels},
       {"shared_state", shared_state},
       {"debug_handles", json_array(debug_handles, [](const Layer& layer) { return with_layer(layer); })}});
}

std::string Benchmark::json() const {
  JsonValue all{{"median_ms", percentile(50)},
                {"least_ms", percentile(0)},
                {"p90_ms", percentile(90)},
                {"p99_ms", percentile(99)},
                {"most_ms", percentile(100)},
                {"calls", calls.size()},
                {"threads", threads},
                {"instruction_set", instruction_set},
                {"load_ms", load_seconds * 1000},
                {"first_call_ms", first_call_seconds * 1000},
                {"weight_bytes", weight_bytes},
                {"working_bytes", working_bytes},
                {"peak_bytes", peak_bytes},
                {"peak_gflops", peak_operations / 1e9},
                {"ran_on", ran_on_json(ran_on)},
                {"notes", notes()},
                {"profile", json_array(steps, step_json<Step>)}};
  for (const Phase& phase : phases)
    all[phase.name] = {{"tokens_per_second", phase.tokens_per_second()},
                       {"best_tokens_per_second", static_cast<double>(phase.tokens) / phase.runs.front()},
                       {"tokens", phase.tokens},
                       {"depth", phase.depth},
                       {"runs", phase.runs.size()},
                       {"profile", json_array(phase.steps, step_json<Step>)}};
  return json_line(all);
}

std::string Benchmark::trace() const {
  return json_line(json_array(steps, [](const Step& step) {
    return JsonValue{{"name", step.layer.module.empty() ? step.op : step.layer.module},
                     {"cat", step.op},
                     {"ph", "X"},
                     {"ts", step.start * 1e6},
                     {"dur", step.seconds * 1e6},
                     {"pid", 1},
                     {"tid", 1},
                     {"args", {{"op", step.layer.op}, {"source", step.layer.source}}}};
  }));
}

std::string Description::json() const {
  const auto entry = [](const Entry& each) { return JsonValue{{"name", each.name}, {"type", each.type}}; };
  const auto symbol = [](const Symbol& each) {
    return JsonValue{{"name", each.name}, {"min", each.lower}, {"max", value_if(each.upper != INT64_MAX, each.upper)}};
  };
  JsonValue all{{"torch_version", torch_version},
                {"inputs", json_array(inputs, entry)},
                {"outputs", json_array(outputs, entry)},
                {"ports", json_array(ports, port_json)},
                {"state", json_array(state, entry)},
                {"symbols", json_array(symbols, symbol)},
                {"weight_bytes", weight_bytes},
                {"ops", ops},
                {"methods", json_array(methods, entry)},
                {"kernels", kernels},
                {"backends", backends},
                {"notes", notes},
                {"arena_bytes", arena_bytes}};
  if (!graph.empty()) all["graph"] = split(graph, '\n');
  return json_line(all);
}

std::string OpTable::json() const {
  const auto row_json = [](const Row& row) {
    JsonValue entry{{"op", row.op}};
    for (const auto& [backend, dtypes] : row.dtypes) entry[backend] = dtypes;
    return entry;
  };
  return json_line({{"ops", json_array(rows, row_json)}, {"imported", imported}});
}

std::string Quality::json() const {
  const bool quantized = !scheme.empty();
  return json_line({{"model", model},
                    {"scheme", value_if(quantized, scheme)},
                    {"tokens", tokens},
                    {"window", window},
                    {"perplexity", perplexity},
                    {"quantized_perplexity", value_if(quantized, quantized_perplexity)},
                    {"top1_agreement", value_if(quantized, top1_agreement)},
                    {"kl_divergence", value_if(quantized, kl_divergence)},
                    {"ran_on", value_if(!ran_on.empty(), ran_on)},
                    {"seconds", seconds}});
}

std::string Generation::json() const {
  return json_line({{"tokens", tokens},
                    {"end", to_string(end)},
                    {"prompt_tokens", prompt_tokens},
                    {"reused_tokens", reused_tokens},
                    {"decode_steps", decode_steps},
                    {"prefill_seconds", prefill_seconds},
                    {"decode_seconds", decode_seconds}});
}

}  // namespace ptec::inline report
