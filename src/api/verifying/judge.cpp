#include "api/verifying/judge.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "api/running/ports.h"
#include "ops/quantize.h"
#include "ops/scaling.h"

namespace ptec {
namespace {

// In dB. Each leaves room for the rounding of a deep model in that precision.
constexpr double float_mark = 80, half_mark = 25, quantized_mark = 10;
// Of what was measured at compile time. Other inputs than the samples may be clipped.
constexpr double quantized_share = 0.6;
// From here on, a number that both sides have exactly is a mask's filling, which would drown every error beside it.
constexpr double least_filling = 1e4;

bool rounds(const Node& node) {
  return node.as<Dequantize>() || node.as<DequantizeBy>() || node.as<RoundDynamic>() ||
         (node.as<Constant>() && quantized_source(*node.as<Constant>()));
}
bool has_halves(const Node& node) { return std::ranges::any_of(node.outputs(), is_half, &Value::dtype); }
double mark_of(Graph& graph) {
  return any_node(graph, rounds) ? quantized_mark : any_node(graph, has_halves) ? half_mark : float_mark;
}

std::vector<double> values_of(const Array& x) { return tensor_of(x).values<double>(); }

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
  return std::ranges::any_of(program.delegates, [](const pte::Delegate& d) { return d.backend != "XnnpackBackend"; });
}

Distance distance(std::span<const double> actual, std::span<const double> expected) {
  double signal = 0, noise = 0, largest = 0;
  for (size_t k = 0; k < expected.size(); ++k) {
    const double a = actual[k], e = expected[k];
    if ((a == e && std::abs(e) >= least_filling) || (std::isnan(a) && std::isnan(e))) continue;
    if (!std::isfinite(a) || !std::isfinite(e)) return {-INFINITY, INFINITY};
    signal += e * e, noise += (a - e) * (a - e), largest = std::max(largest, std::abs(a - e));
  }
  return {noise == 0 ? INFINITY : 10 * std::log10(std::max(signal, 1e-12) / noise), largest};
}

Judge::Judge(const Method& reference, const pte::Method& program, Graph& graph, std::optional<double> min_snr)
    : mark(mark_of(*reference.graph)) {
  if (const std::optional<pte::Notes>& known = program.notes) {
    if (!known->scheme.empty() || is_sealed(program))
      mark = std::min(mark, known->scheme.empty() || known->scheme == "fp16"
                                ? half_mark
                                : std::max(quantized_mark, std::floor(known->snr * quantized_share)));
  } else if (const double own = is_sealed(program) ? quantized_mark : mark_of(graph); own < mark) {
    mark = own;
    if (!min_snr)
      note(fmt::format("the program {} a lower precision than the export, so choose --min-snr to suit",
                       is_sealed(program) ? "may have" : "has"));
  }
  exact_ = mark >= float_mark;
  mark = min_snr.value_or(mark);

  std::vector<bool> follows(reference.graph->value_limit());
  for (const Node* node : reference.graph->nodes())
    for (const Value y : node->outputs())
      follows[y.id()] = !node->op().bodies().empty() || std::ranges::any_of(node->inputs(), [&](Value x) {
        return is_float(x.dtype()) || follows[x.id()];
      });
  Tensors flags;
  for (const Value y : reference.graph->outputs())
    flags.push_back(Tensor::of(DType::boolean, {1}, Ints{follows[y.id()]}));
  for (const Array& flag : output_arrays(reference, flags))
    follows_floats_.push_back(!flag.sizes.empty() && values_of(flag)[0] != 0);
}

void Judge::note(const std::string& text) {
  if (std::ranges::find(notes, text) == notes.end()) notes.push_back(text);
}

Verification::Output Judge::judge(const Array& actual, const Array& expected, bool follows_floats, double scale) {
  Verification::Output output{expected.name, -INFINITY};
  if (actual.sizes != expected.sizes ||
      (actual.dtype != expected.dtype && !(is_float(actual.dtype) && is_float(expected.dtype)))) {
    output.mismatch = fmt::format("it is {}[{}], not {}[{}]", actual.dtype, join(actual.sizes, ","), expected.dtype,
                                  join(expected.sizes, ","));
    return output;
  }
  const std::vector<double> got = values_of(actual), wanted = values_of(expected);
  if (!wanted.empty() && std::ranges::all_of(wanted, [](double x) { return std::isnan(x); })) {
    output.mismatch = "the model gives only NaNs for these inputs, so pass others";
    return output;
  }
  const auto [snr, largest] = distance(got, wanted);
  output = {expected.name, snr, largest, "",
            is_float(expected.dtype) ? snr >= mark : actual.data.text() == expected.data.text()};
  if (output.passed) return output;
  if (is_float(expected.dtype) && largest <= 0.01 * scale * std::pow(10, -mark / 20)) {
    note(fmt::format("{} is so near zero that its error was held against the other outputs", expected.name));
    output.passed = true;
  } else if (!is_float(expected.dtype) && follows_floats && !exact_) {
    const size_t same =
        std::inner_product(got.begin(), got.end(), wanted.begin(), size_t{0}, std::plus(), std::equal_to());
    note(fmt::format("{} follows from rounded floats, and {} of its {} elements agree", expected.name, same,
                     got.size()));
    // Float outputs are the better judges, if there are any.
    output.passed = scale > 0 || 2 * same >= got.size();
  }
  return output;
}

std::vector<Verification::Output> Judge::operator()(const Arrays& actual, const Arrays& expected) {
  if (actual.size() != expected.size())
    return {{"all", -INFINITY, 0,
             fmt::format("the program gives {}, not {}", counted(std::ssize(actual), "output"), expected.size())}};
  std::vector<Verification::Output> outputs;
  const double scale = scale_of(expected);
  for (size_t k = 0; k < expected.size(); ++k)
    outputs.push_back(judge(actual[k], expected[k], follows_floats_[k], scale));
  return outputs;
}

}  // namespace ptec
