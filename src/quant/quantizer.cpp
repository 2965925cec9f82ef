// Applies a scheme, measures what it costs, and raises layers until a target is met.
#include "quant/quantizer.h"

#include <algorithm>
#include <cmath>

#include "engine/executor.h"
#include "ops/conv.h"
#include "ops/index.h"
#include "quant/schemes.h"

namespace ptec {
namespace {

// The float outputs of these are held in memory.
constexpr size_t most_measured = 16;

// A number this large, and untouched by rounding, is a mask. It would drown the rest of the signal.
constexpr double least_mask = 1e8;

struct Noise {
  void add(const Tensor& exact, const Tensor& rounded) {
    const std::vector<double> a = exact.values<double>(), b = rounded.values<double>();
    if (a.size() != b.size()) noise = INFINITY;
    for (size_t k = 0; k < std::min(a.size(), b.size()); ++k) {
      if (!is_float(exact.dtype())) {
        // Indices and flags are right or wrong.
        signal += 1;
        noise += a[k] != b[k];
      } else if (std::isfinite(a[k]) && (std::abs(a[k]) < least_mask || a[k] != b[k])) {
        signal += a[k] * a[k];
        noise += std::isfinite(b[k]) ? (a[k] - b[k]) * (a[k] - b[k]) : INFINITY;
      }
    }
  }
  double decibels() const { return noise == 0 ? INFINITY : 10 * std::log10(signal / noise); }
  double signal = 0, noise = 0;
};

class Quantizer {
 public:
  Quantizer(const Graph& graph, const Statistics& statistics, const Samples& samples, const EncodingRules& rules,
            const QuantizerOptions& options)
      : graph_(graph),
        samples_(samples),
        rules_(rules),
        applier_(graph, statistics, rules, options.techniques),
        layers_(assign_precisions(graph, rules, options)),
        exact_(run_samples(graph, samples, std::min(samples.count, most_measured))) {}

  QuantizerResult run(std::optional<double> least_snr) {
    Assignment assignment;
    for (const auto& [node, layer] : layers_)
      if (layer.precision != Precision{}) assignment[node->id()] = layer.precision;
    std::vector<double> snr = measure(assignment, exact_.size());
    while (least_snr && worst(snr) < *least_snr && !assignment.empty()) assignment = raise(assignment, *least_snr, snr);

    QuantizerResult result{.graph = applier_.apply(assignment),
                           .float_ops = applier_.float_ops(assignment),
                           .output_snr = snr,
                           .measured_samples = exact_.size()};
    const std::map<int, double> local = measure_layers(assignment);
    for (auto [node, layer] : layers_) {
      const Precision final = assignment.contains(node->id()) ? assignment[node->id()] : Precision{};
      if (final != layer.precision) layer.reason = fmt::format("it was raised to reach {} dB", *least_snr);
      layer.precision = final;
      layer.snr = local.contains(node->id()) ? local.at(node->id()) : INFINITY;
      result.layers.push_back(layer);
    }
    return result;
  }

 private:
  static double worst(const std::vector<double>& snr) { return snr.empty() ? INFINITY : std::ranges::min(snr); }

  std::vector<double> measure(const Assignment& assignment, size_t count) {
    const std::vector<Tensors> rounded = run_samples(*applier_.apply(assignment), samples_, count);
    std::vector<double> snr;
    for (size_t output = 0; output < graph_.outputs().size(); ++output) {
      Noise noise;
      for (size_t k = 0; k < count; ++k) noise.add(exact_[k][output], rounded[k][output]);
      snr.push_back(noise.decibels());
    }
    return snr;
  }

  std::map<int, double> measure_layers(const Assignment& assignment) {
    std::map<int, Tensor> rounded;
    std::map<int, double> snr;
    const Tensors inputs = samples_.load(0);
    Session session;
    bind(session, graph_, inputs);
    Executor(graph_).run(inputs, session, [&](Value x, const Tensor& data) {
      if (const auto waiting = rounded.extract(x.producer().id())) {
        Noise noise;
        noise.add(data, waiting.mapped());
        snr[waiting.key()] = noise.decibels();
      }
      for (const auto& [user, input] : x.uses()) {
        if (!assignment.contains(user->id())) continue;
        Session alone{session.sizes};
        rounded[user->id()] = Executor(*applier_.apply_alone(*user, assignment.at(user->id()))).run({data}, alone)[0];
      }
    });
    return snr;
  }

  // Raises by one step as few layers as reach the target, or else all of them. Those go first that put the most
  // noise into the outputs for their size.
  Assignment raise(const Assignment& assignment, double target, std::vector<double>& snr) {
    std::vector<std::pair<double, const Node*>> ranked;
    for (const auto& [node, layer] : layers_) {
      if (!assignment.contains(node->id())) continue;
      const Precision now = assignment.at(node->id()), next = raised(*node, now, rules_);
      const double noise = std::pow(10, -worst(measure({{node->id(), now}}, 1)) / 10);
      // Giving up rounded activations costs time, which counts like one more bit for each weight.
      const auto cost =
          static_cast<double>(weight_of(*node).type().count().value() * (next.weight_bits - now.weight_bits + 1));
      ranked.emplace_back(noise / cost, node);
      samples_.progress("ranking layers", ranked.size(), assignment.size());
    }
    std::ranges::stable_sort(ranked, std::greater<>(), [](const auto& entry) { return entry.first; });
    // Float is the last resort, as it is four times the size.
    const auto stays_small = [&](const auto& entry) {
      return raised(*entry.second, assignment.at(entry.second->id()), rules_) != Precision{};
    };
    const auto with_first = [&](size_t count) {
      Assignment changed = assignment;
      for (const auto& [score, node] : std::span(ranked).first(count))
        if ((changed[node->id()] = raised(*node, assignment.at(node->id()), rules_)) == Precision{})
          changed.erase(node->id());
      return changed;
    };
    if (std::ranges::any_of(ranked, stays_small)) {
      const auto all = ranked;
      std::erase_if(ranked, std::not_fn(stays_small));
      if (worst(measure(with_first(ranked.size()), exact_.size())) < target) ranked = all;
    }
    size_t too_few = 0, enough = ranked.size();
    snr = measure(with_first(enough), exact_.size());
    while (worst(snr) >= target && enough - too_few > 1) {
      const size_t middle = (too_few + enough) / 2;
      const std::vector<double> tried = measure(with_first(middle), exact_.size());
      if (worst(tried) >= target) snr = tried;
      (worst(tried) >= target ? enough : too_few) = middle;
    }
    return with_first(enough);
  }

  const Graph& graph_;
  const Samples& samples_;
  const EncodingRules& rules_;
  Applier applier_;
  std::vector<std::pair<const Node*, QuantizerResult::Layer>> layers_;
  std::vector<Tensors> exact_;
};

}  // namespace

Wanted wanted_statistics(const Graph& graph, const QuantizerOptions& options) {
  const auto uses = [&](std::string_view scheme) {
    return options.scheme == scheme ||
           std::ranges::any_of(options.exceptions, [&](const auto& exception) { return exception.second == scheme; });
  };
  const bool convolves = std::ranges::any_of(graph.nodes(), [](const Node* node) { return node->as<Conv>(); });
  return {uses("int8-static") || (uses("int8") && convolves),
          options.techniques.error_compensation && (uses("8da4w") || uses("int4-weights"))};
}

QuantizerResult quantize(const Graph& graph, const Statistics& statistics, const Samples& samples,
                         const EncodingRules& rules, const QuantizerOptions& options) {
  return Quantizer(graph, statistics, samples, rules, options).run(options.least_snr);
}

}  // namespace ptec
