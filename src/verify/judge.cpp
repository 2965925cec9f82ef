#include "verify/judge.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/registry.h"
#include "ir/interpret.h"
#include "models/seq2seq.h"
#include "ops/quantize.h"
#include "ops/scaling.h"
#include "runtime/ports.h"
#include "verify/detections.h"
#include "verify/near_ties.h"

namespace ptec::inline verification {
namespace {

// In dB. Each leaves room for the rounding of a deep model in that precision.
constexpr double float_threshold = 80, half_threshold = 25, quantized_threshold = 10;
// Of what was measured at compile time. Other inputs than the samples may be clipped.
constexpr double quantized_share = 0.6;
// Float outputs that measured this well, in dB, say nothing of the quantized layers behind the integers beside them.
constexpr int untouched_snr = 60;

// Rounding moves some scores and overlaps across a detector's thresholds: this many, and one for every few that stay.
constexpr int64_t detections_at_threshold = 2, kept_for_each_changed = 3;

bool rounds(const Node& node) {
  return node.as<Dequantize>() || node.as<DequantizeBy>() || node.as<RoundDynamic>() ||
         (node.as<Constant>() && quantized_source(*node.as<Constant>()));
}
bool has_halves(const Node& node) { return std::ranges::any_of(node.outputs(), is_half, &Value::dtype); }
double threshold_of(Graph& graph) {
  return any_node(graph, rounds) ? quantized_threshold : any_node(graph, has_halves) ? half_threshold : float_threshold;
}

std::vector<double> values_of(const Array& x) { return tensor_of(x).values<double>(); }

std::vector<double> less_row_means(const Array& x) {
  std::vector<double> values = values_of(x);
  const int64_t width = x.sizes.back();
  for (auto row = values.begin(); row != values.end(); row += width) {
    const double mean = std::accumulate(row, row + width, 0.0) / static_cast<double>(width);
    for (double& value : std::span(row, row + width)) value -= mean;
  }
  return values;
}

// The root of the mean square of the largest float output.
double scale_of(const Arrays& outputs) {
  double largest = 0;
  for (const Array& output : outputs) {
    double squares = 0;
    for (const double x : is_float(output.dtype) ? values_of(output) : std::vector<double>{})
      if (std::abs(x) < least_filling) squares += x * x / static_cast<double>(product(output.sizes));
    largest = std::max(largest, std::sqrt(squares));
  }
  return largest;
}

}  // namespace

bool any_node(Graph& top, bool (*test)(const Node&)) {
  bool found = false;
  for_each_graph(top, [&](const Graph& graph) {
    found = found || std::ranges::any_of(graph.nodes(), [&](const Node* node) { return test(*node); });
  });
  return found;
}

bool is_sealed(const pte::Method& program) {
  return std::ranges::any_of(
      program.delegates, [](const pte::Delegate& delegate) { return !codec_of(delegate) || is_emulated(delegate); });
}

bool has_f16_state(const pte::Method& program) {
  return std::ranges::any_of(program.values, [](const pte::Value& value) {
    const auto* tensor = std::get_if<pte::Tensor>(&value);
    return tensor && tensor->dtype == DType::f16 && tensor->blob && tensor->offset;
  });
}

Distance distance(std::span<const double> actual, std::span<const double> expected) {
  Noise noise;
  noise.add(expected, actual);
  return {noise.decibels(), noise.largest_error};
}

Judge::Judge(const Method& reference, const pte::Method& program, Graph& graph, const VerifyOptions& options)
    : threshold(threshold_of(*reference.graph)), threads_(options.threads) {
  if (const std::optional<pte::Notes>& known = program.notes) {
    if (!known->scheme.empty() || is_sealed(program) || has_f16_state(program))
      threshold = std::min(threshold, known->scheme.empty() || known->scheme == "fp16"
                                          ? half_threshold
                                          : std::max(quantized_threshold, std::floor(known->snr * quantized_share)));
  } else if (const double own = is_sealed(program) ? quantized_threshold : threshold_of(graph); own < threshold) {
    threshold = own;
    if (!options.min_snr)
      note(fmt::format("the program {} a lower precision than the export, so choose --min-snr to suit",
                       is_sealed(program) ? "may have" : "has"));
  }
  exact_ = threshold >= float_threshold;
  gives_logits_ = is_seq2seq(reference) && reference.outputs[0].name == "logits";
  const bool unmeasured = program.notes && program.notes->snr >= untouched_snr;
  tie_threshold_ = options.min_snr.value_or(unmeasured ? quantized_threshold : threshold);
  threshold = options.min_snr.value_or(threshold);

  auto next = reference.graph->outputs().begin();
  for (const Port& port : reference.outputs)
    if (!port.literal)
      sources_.push_back(*next++);
    else if (number_of(*port.literal))
      sources_.emplace_back();
}

void Judge::note(const std::string& text) {
  if (std::ranges::find(notes, text) == notes.end()) notes.push_back(text);
}

Verification::Output Judge::judge_floats(const Array& actual, const Array& expected, double scale) {
  const std::vector<double> wanted = values_of(expected);
  if (!wanted.empty() && std::ranges::all_of(wanted, [](double x) { return std::isnan(x); }))
    return {expected.name, -INFINITY, 0, "the model gives only NaNs for these inputs, so pass others"};
  const auto [snr, largest] = distance(values_of(actual), wanted);
  Verification::Output output{expected.name, snr, largest, "", snr >= threshold};
  if (!output.passed && largest <= 0.01 * scale * std::pow(10, -threshold / 20)) {
    note(fmt::format("{} is so near zero that its error was held against the other outputs", expected.name));
    output.passed = true;
  }
  return output;
}

Verification::Output Judge::judge_with_parts(const Array& actual, const Array& expected, double scale,
                                             const std::vector<OutputPart>& parts) {
  Verification::Output output = judge_floats(actual, expected, scale);
  if (parts.empty()) return output;
  const std::vector<double> got = values_of(actual), wanted = values_of(expected);
  for (const auto& [name, positions] : parts) {
    const std::vector<double> its = picked(wanted, positions);
    const auto [snr, largest] = distance(picked(got, positions), its);
    // Zeros that pad the rest have no signal to hold an error against.
    const bool is_blank = std::ranges::all_of(its, [](double x) { return x == 0; });
    const bool passed = snr >= threshold || (is_blank && output.passed) || (exact_ && largest <= scale * 1e-6);
    output.parts.push_back({name, snr, largest, "", passed});
  }
  output.passed &= std::ranges::all_of(output.parts, &Verification::Output::passed);
  return output;
}

Verification::Output Judge::judge_integers(const Array& actual, const Array& expected, Value source,
                                           const Replay& call) {
  const Tensor got = tensor_of(actual), wanted = tensor_of(expected);
  const int64_t differing = count_differing(got, wanted);
  const auto [snr, largest] = distance(values_of(actual), values_of(expected));
  const bool passed =
      differing == 0 || (source && near_ties_explain(call, source, got, wanted, {tie_threshold_, exact_}, threads_));
  if (passed && differing > 0)
    note(fmt::format("{} follows from rounded floats, and differs at near ties: {} of its {} elements agree",
                     expected.name, wanted.count() - differing, wanted.count()));
  return {expected.name, snr, largest, "", passed, differing};
}

std::vector<Verification::Output> Judge::operator()(const Arrays& actual, const Arrays& expected, const Replay& call) {
  if (actual.size() != expected.size())
    return {{"all", -INFINITY, 0,
             fmt::format("the program gives {}, not {}", counted(std::ssize(actual), "output"), expected.size())}};
  std::vector<Verification::Output> outputs;
  const double scale = scale_of(expected);
  const Bindings sizes =
      bind_sizes(types_of(call.graph.inputs()), call.inputs, std::vector<std::string>(call.inputs.size()));
  for (size_t k = 0; k < expected.size(); ++k) {
    const Array &got = actual[k], &wanted = expected[k];
    const bool floats = is_float(got.dtype) && is_float(wanted.dtype);
    if (got.sizes != wanted.sizes || (got.dtype != wanted.dtype && !floats))
      outputs.push_back({wanted.name, -INFINITY, 0,
                         fmt::format("it is {}[{}], not {}[{}]", got.dtype, join(got.sizes, ","), wanted.dtype,
                                     join(wanted.sizes, ","))});
    else if (floats)
      outputs.push_back(judge_with_parts(got, wanted, scale,
                                         sources_[k] ? output_parts(sources_[k], sizes) : std::vector<OutputPart>()));
    else
      outputs.push_back(judge_integers(got, wanted, sources_[k], call));
  }
  if (!exact_ && gives_logits_ && !outputs[0].passed && outputs[0].mismatch.empty())
    judge_as_logits(outputs[0], actual[0], expected[0]);
  if (!exact_ && !std::ranges::all_of(outputs, &Verification::Output::passed))
    judge_as_detections(outputs, actual, expected, call);
  return outputs;
}

void Judge::judge_as_logits(Verification::Output& output, const Array& actual, const Array& expected) {
  const auto [snr, largest] = distance(less_row_means(actual), less_row_means(expected));
  if (!(snr >= threshold)) return;
  note("some logits were compared without each row's mean, which changes no probability");
  output = {output.name, snr, largest, "", true};
}

void Judge::judge_as_detections(std::vector<Verification::Output>& outputs, const Arrays& actual,
                                const Arrays& expected, const Replay& call) {
  const std::optional<MatchedDetections> matched = match_detections(call.graph, actual, expected);
  if (!matched) return;
  const auto [covers, kept, lost, invented] = *matched;
  note(fmt::format("detections were matched by their boxes: {} kept, {} lost, {} invented", kept, lost, invented));
  const int64_t changed = std::max(lost, invented);
  if (changed > detections_at_threshold + kept / kept_for_each_changed) return;
  for (size_t k = 0; k < outputs.size(); ++k)
    if (covers[k] && !outputs[k].passed)
      outputs[k] = {
          .name = outputs[k].name, .snr = outputs[k].snr, .passed = true, .differing = std::max<int64_t>(changed, 1)};
}

}  // namespace ptec::inline verification
