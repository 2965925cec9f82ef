#include "quant/figures.h"

#include <algorithm>
#include <cmath>

#include "ops/reduce.h"

namespace ptec::inline quant {
namespace {

Tensor elements_at(const Tensor& x, const Ints& positions) {
  return Tensor::of(DType::f64, {std::ssize(positions)}, picked(x.values<double>(), positions));
}

std::vector<Figure::Kind> kinds_of_outputs(const Graph& graph) {
  std::vector<Figure::Kind> kinds(graph.value_limit()), result;
  for (const Node* node : graph.nodes()) {
    Figure::Kind kind = node->as<ArgReduce>() ? Figure::chosen : Figure::number;
    for (const Value x : node->inputs()) kind = std::max(kind, kinds[x.id()]);
    for (const Value y : node->outputs()) kinds[y.id()] = kind;
    if (node->as<TopK>()) kinds[node->output(1).id()] = Figure::ordered;
  }
  for (const Value y : graph.outputs())
    result.push_back(std::max(kinds[y.id()], y.dtype() == DType::boolean ? Figure::flag : Figure::number));
  return result;
}

}  // namespace

double worst_snr(const Figures& figures) {
  return figures.empty() ? INFINITY : std::ranges::min(figures, {}, &Figure::snr).snr;
}

Reference::Reference(const Graph& graph, const Samples& samples, std::vector<Tensors> outputs)
    : outputs_(std::move(outputs)), kinds_(kinds_of_outputs(graph)) {
  const bool sizes_vary = !std::ranges::all_of(graph.inputs(), [](Value x) { return x.type().is_static(); });
  for (size_t k = 0; k < size(); ++k) {
    Session session;
    if (sizes_vary) ptec::bind(session, graph, samples.load(k));
    parts_.emplace_back();
    for (const Value y : graph.outputs()) parts_.back().push_back(output_parts(y, session.sizes));
  }
}

Figures Reference::figures(const std::vector<Tensors>& results) const {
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
      const Tensor &exact = outputs_[k][output], &quantized = results[k][output];
      add("", exact, quantized);
      if (exact.count() != quantized.count()) continue;
      for (const OutputPart& part : parts_[k][output])
        add(part.name, elements_at(exact, part.positions), elements_at(quantized, part.positions));
    }
    for (const auto& [part, sum] : sums)
      all.push_back({output, part, sum.first.decibels(), kinds_[output], sum.second});
  }
  return all;
}

}  // namespace ptec::inline quant
