// Applies a scheme, measures what it costs, and raises layers until a target is met.
#include "quant/quantizer.h"

#include <algorithm>
#include <cmath>

#include "base/process.h"
#include "base/stopwatch.h"
#include "engine/executor.h"
#include "ops/conv.h"
#include "ops/index.h"
#include "quant/schemes.h"

namespace ptec {
namespace {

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
        exact_(statistics.outputs) {}

  QuantizerResult run(std::optional<double> least_snr, int least_bits) {
    Assignment assignment{.least_bits = least_bits};
    for (const auto& [node, layer] : layers_)
      if (layer.precision != Precision{}) assignment.layers[node->id()] = layer.precision;
    const Body as_asked = applier_.apply(assignment);
    const Stopwatch watch;
    const size_t measured = std::min(samples_.count, samples_.measured);
    if (exact_.empty() && measured > 0) exact_ = run_samples(graph_, samples_, measured);
    std::vector<double> snr = measured > 0 ? measure(*as_asked, exact_.size()) : std::vector<double>();
    while (least_snr && worst(snr) < *least_snr && !assignment.layers.empty())
      assignment = raise(assignment, *least_snr, snr);
    if (least_snr && worst(snr) < *least_snr && rules_.throughout) {
      assignment.least_bits = 16;
      snr = measure(assignment, exact_.size());
    }

    QuantizerResult result{.graph = least_snr ? applier_.apply(assignment) : as_asked,
                           .float_ops = applier_.float_ops(assignment),
                           .output_snr = snr,
                           .measured_samples = exact_.size()};
    const std::map<int, double> local = measured > 0 ? measure_layers(assignment) : std::map<int, double>();
    for (auto [node, layer] : layers_) {
      const Precision final = assignment.layers.contains(node->id()) ? assignment.layers[node->id()] : Precision{};
      if (final != layer.precision) layer.reason = fmt::format("it was raised to reach {} dB", *least_snr);
      layer.precision = final;
      layer.snr = local.contains(node->id()) ? local.at(node->id()) : INFINITY;
      result.layers.push_back(layer);
    }
    result.measuring_seconds = watch.seconds();
    return result;
  }

 private:
  static double worst(const std::vector<double>& snr) { return snr.empty() ? INFINITY : std::ranges::min(snr); }

  std::vector<double> measure(const Assignment& assignment, size_t count) {
    return measure(*applier_.apply(assignment), count);
  }
  std::vector<double> measure(const Graph& quantized, size_t count) {
    const std::vector<Tensors> rounded = run_samples(quantized, samples_, count);
    std::vector<double> snr;
    for (size_t output = 0; output < graph_.outputs().size(); ++output) {
      Noise noise;
      for (size_t k = 0; k < count; ++k) noise.add(exact_[k][output], rounded[k][output]);
      snr.push_back(noise.decibels());
    }
    return snr;
  }

  // The ops around it have 16 bits, if they are rounded at all, and so add next to nothing.
  std::vector<double> measure_alone(const Node& layer, const Precision& precision) {
    return measure(Assignment{{{layer.id(), precision}}, 16}, 1);
  }

  std::map<int, double> measure_layers(const Assignment& assignment) {
    std::map<int, Tensor> rounded;
    std::map<int, double> snr;
    const Tensors inputs = samples_.load(0);
    Session session;
    bind(session, graph_, inputs);
    Executor(graph_, 0, [&](Value x, const Tensor& data) {
      allow_interrupt();
      if (const auto waiting = rounded.extract(x.producer().id())) {
        Noise noise;
        noise.add(data, waiting.mapped());
        snr[waiting.key()] = noise.decibels();
      }
      for (const auto& [user, input] : x.uses()) {
        if (!assignment.layers.contains(user->id())) continue;
        Session alone{session.sizes};
        rounded[user->id()] =
            Executor(*applier_.apply_alone(*user, assignment.layers.at(user->id())), 1).run({data}, alone)[0];
      }
    }).run(inputs, session);
    return snr;
  }

  // Raises by one step as few layers as reach the target, or else all of them. Those go first that put the most
  // noise into the outputs for their size.
  Assignment raise(const Assignment& assignment, double target, std::vector<double>& snr) {
    std::vector<std::pair<double, const Node*>> ranked;
    for (const auto& [node, layer] : layers_) {
      if (!assignment.layers.contains(node->id())) continue;
      const Precision now = assignment.layers.at(node->id()), next = raised(*node, now, rules_);
      const double noise = std::pow(10, -worst(measure_alone(*node, now)) / 10);
      // Giving up rounded activations costs time, which counts like one more bit for each weight.
      const auto cost =
          static_cast<double>(weight_of(*node).type().count().value() * (next.weight_bits - now.weight_bits + 1));
      ranked.emplace_back(noise / cost, node);
      samples_.progress("ranking layers", ranked.size(), assignment.layers.size());
    }
    std::ranges::stable_sort(ranked, std::greater<>(), [](const auto& entry) { return entry.first; });
    // Float is the last resort, as it is four times the size.
    const auto stays_small = [&](const auto& entry) {
      return raised(*entry.second, assignment.layers.at(entry.second->id()), rules_) != Precision{};
    };
    const auto with_first = [&](size_t count) {
      Assignment changed = assignment;
      for (const auto& [score, node] : std::span(ranked).first(count))
        if ((changed.layers[node->id()] = raised(*node, assignment.layers.at(node->id()), rules_)) == Precision{})
          changed.layers.erase(node->id());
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
  const bool convolves = std::ranges::any_of(graph.nodes(), [](const Node* node) { return node->as<Conv>(); });
  Wanted wanted;
  const auto add = [&](const std::string& scheme) {
    const Precision precision = scheme_precision(scheme);
    wanted.histograms |= precision.activations == Precision::calibrated && (convolves || scheme != "int8");
    wanted.products |= options.techniques.error_compensation && precision.weight_bits == 4;
  };
  add(options.scheme);
  for (const auto& [pattern, scheme] : options.exceptions) add(scheme);
  return wanted;
}

QuantizerResult quantize(const Graph& graph, const Statistics& statistics, const Samples& samples,
                         const EncodingRules& rules, const QuantizerOptions& options) {
  return Quantizer(graph, statistics, samples, rules, options)
      .run(options.least_snr, scheme_precision(options.scheme).activation_bits);
}

}  // namespace ptec
