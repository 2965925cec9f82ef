#include "quant/figures.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/reduce.h"

namespace ptec::inline quant {
namespace {

Tensor elements_at(const Tensor& x, const Ints& positions) {
  return Tensor::of(DType::f64, {std::ssize(positions)}, picked(x.values<double>(), positions));
}

std::set<std::string> size_symbols_of(const Values& values) {
  std::set<std::string> names;
  for (const Value x : values)
    for (const Size& size : x.shape())
      for (const Atom* symbol : size.symbols()) names.insert(symbol->text);
  return names;
}

// Whether the size of its result depends on the data, rather than on the inputs' sizes as a slice of positions does.
bool selects(const Node& node, const std::set<std::string>& input_symbols) {
  const auto is_static = [](Value x) { return x.type().is_static(); };
  return node.as<Nonzero>() || (!node.inputs().empty() && std::ranges::all_of(node.inputs(), is_static) &&
                                !std::ranges::includes(input_symbols, size_symbols_of(node.outputs())));
}

// Whether what was picked goes back among rows that never moved, as the experts' results do in a mixture of them.
bool restores_order(const Node& node, const std::vector<Figure::Kind>& kinds) {
  if (node.outputs().empty() || !is_float(node.output().dtype()) || !node.output().type().is_static()) return false;
  if (node.as<Put>() || node.as<Scatter>()) return kinds[node.input().id()] == Figure::number;
  const auto is_unmoved = [&](Value x) {
    return kinds[x.id()] == Figure::number && !x.constant() && x.shape() == node.output().shape();
  };
  return node.as<Binary>() && std::ranges::any_of(node.inputs(), is_unmoved);
}

// By value.
std::vector<Figure::Kind> find_kinds(const Graph& graph) {
  std::vector<Figure::Kind> kinds(graph.value_limit());
  const std::set<std::string> input_symbols = size_symbols_of(graph.inputs());
  for (const Node* node : graph.nodes()) {
    Figure::Kind kind = selects(*node, input_symbols) ? Figure::ordered
                        : node->as<ArgReduce>()       ? Figure::chosen
                                                      : Figure::number;
    for (const Value x : node->inputs()) kind = std::max(kind, kinds[x.id()]);
    if (kind == Figure::ordered && restores_order(*node, kinds)) kind = Figure::number;
    for (const Value y : node->outputs()) kinds[y.id()] = kind;
    if (node->as<TopK>()) kinds[node->output(1).id()] = Figure::ordered;
  }
  return kinds;
}

}  // namespace

double worst_snr(const Figures& figures) {
  return figures.empty() ? INFINITY : std::ranges::min(figures, {}, &Figure::snr).snr;
}

double worst_snr(const Figures& figures, Figure::Kind kind) {
  double worst = INFINITY;
  for (const Figure& figure : figures)
    if (figure.kind == kind) worst = std::min(worst, figure.snr);
  return worst;
}

std::vector<Figure::Kind> kinds_of(const Graph& graph, const Values& values) {
  const std::vector<Figure::Kind> kinds = find_kinds(graph);
  std::vector<Figure::Kind> found;
  for (const Value y : values)
    found.push_back(std::max(kinds[y.id()], y.dtype() == DType::boolean ? Figure::flag : Figure::number));
  return found;
}

Values smooth_results(const Graph& graph) {
  const std::vector<Figure::Kind> kinds = find_kinds(graph);
  std::vector<bool> seen(graph.value_limit());
  Values smooth;
  for (Values pending = graph.outputs(); !pending.empty();) {
    const Value x = pending.back();
    pending.pop_back();
    if (seen[x.id()] || x.producer().inputs().empty()) continue;
    seen[x.id()] = true;
    if (is_float(x.dtype()) && kinds[x.id()] == Figure::number)
      smooth.push_back(x);
    else
      pending.insert(pending.end(), x.producer().inputs().begin(), x.producer().inputs().end());
  }
  return smooth;
}

Reference::Reference(const Graph& graph, const Values& values, const Samples& samples, std::vector<Tensors> outputs)
    : outputs_(std::move(outputs)), kinds_(kinds_of(graph, values)) {
  const bool sizes_vary = !std::ranges::all_of(graph.inputs(), [](Value x) { return x.type().is_static(); });
  for (size_t k = 0; k < size(); ++k) {
    Session session;
    if (sizes_vary) ptec::bind(session, graph, samples.load(k));
    parts_.emplace_back();
    for (const Value y : values) parts_.back().push_back(output_parts(y, session.sizes));
  }
}

Figures Reference::figures(std::span<const Tensors> results, size_t first) const {
  Figures all;
  for (size_t output = 0; !results.empty() && output < results[0].size(); ++output) {
    std::map<std::string, std::pair<Noise, int64_t>> sums;
    const auto add = [&](const std::string& part, const Tensor& exact, const Tensor& quantized) {
      auto& [noise, elements] = sums[part];
      if (is_float(exact.dtype()) || kinds_[output] == Figure::number)
        noise.add(exact, quantized);
      else
        noise.add_choices(exact, quantized);
      elements += exact.count();
    };
    for (size_t k = 0; k < results.size(); ++k) {
      const Tensor &exact = outputs_[first + k][output], &quantized = results[k][output];
      add("", exact, quantized);
      if (exact.count() != quantized.count()) continue;
      for (const OutputPart& part : parts_[first + k][output])
        add(part.name, elements_at(exact, part.positions), elements_at(quantized, part.positions));
    }
    for (const auto& [part, sum] : sums)
      all.push_back({output, part, sum.first.decibels(), kinds_[output], sum.second});
  }
  return all;
}

}  // namespace ptec::inline quant
